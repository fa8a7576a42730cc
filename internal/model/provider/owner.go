package provider

import (
	"fmt"
	"os"
	"strconv"

	"ambit/internal/host/sandbox/socktable"
	"ambit/internal/text/printable"
)

// The user ids of services: the system's accounts, and those that systemd makes for DynamicUser.
const (
	firstPerson  = 1000
	firstDynamic = 61184
	lastDynamic  = 65519
)

// otherUsersServer returns a note if a discovered server belongs to another person on this host. Any user can listen on
// a usual port, and would get the conversation with no secret replaced.
func (c *Catalog) otherUsersServer(s survey) (note string) {
	if s.server.configured || len(s.models) == 0 {
		return ""
	}
	port, _ := strconv.ParseUint(s.server.root.Base.Port(), 10, 16)
	owners, _ := socktable.Owners(uint16(port)) // macOS has no such table.
	for _, id := range owners {
		service := id < firstPerson || id >= firstDynamic && id <= lastDynamic
		own := id == uint64(os.Geteuid()) || strconv.FormatUint(id, 10) == c.getenv("SUDO_UID")
		if !service && !own {
			return fmt.Sprintf("%s is served by another user (uid %d), so it is used only if you name it with -m.",
				printable.Line(s.models[0].Ref()), id)
		}
	}
	return ""
}
