package egress

import (
	"context"
	"errors"
	"net"
	"net/url"

	"ambit/internal/record/audit"
	"ambit/internal/text/hint"
)

// SSH is the purpose of a connection that the system's ssh makes for ambit. The dialer only admits and records it.
const SSH Purpose = "ssh"

// AdmitSSH holds one hop of an ssh connection to the perimeter, and puts it on record. With viaCommand, a ProxyCommand
// carries the hop, so nobody can tell where it goes.
func (d *Dialer) AdmitSSH(ctx context.Context, hostPort string, viaCommand bool) error {
	t, err := TargetOf(&url.URL{Host: hostPort})
	record := audit.Egress{Destination: hostPort, Purpose: string(SSH), OffHost: viaCommand || !t.OnHost()}
	switch bounds := d.Perimeter(); {
	case len(bounds) == 0:
		err = nil // ssh may know names that the dialer does not
	case viaCommand:
		err = &RefusedError{hint.Withf(errors.New("a ProxyCommand cannot be held to the perimeter"),
			"Nothing was sent. Use ProxyJump with a host inside the perimeter at %s.", bounds[0].Source())}
	case err == nil:
		err = d.AdmitForwarded(ctx, t)
	}
	record.Refused = err != nil
	if unrecorded := d.Record(ctx, record); err == nil {
		return unrecorded
	}
	return err
}

// Askpass connects to the ambit on this host whose ssh has a question.
func Askpass(socket string) (net.Conn, error) { return net.DialTimeout("unix", socket, connectTimeout) }
