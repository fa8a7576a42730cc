package egress

import "net"

// LiveSession connects to a session that another ambit process on this host serves.
func LiveSession(socket string) (net.Conn, error) {
	return net.DialTimeout("unix", socket, connectTimeout)
}
