package sandbox

import (
	"errors"
	"os"

	"ambit/internal/host/sandbox/shim"
)

// macOS has no supervisor, so no sudo ever starts a keeper there.
type (
	invitation struct{ shim.Invitation }
	vouchers   struct{ socket int }
)

func newInvitation() (*invitation, error)         { return nil, errors.ErrUnsupported }
func listenForKeepers() (*os.File, string, error) { return nil, "", errors.ErrUnsupported }
func (*invitation) close()                        {}
func (*invitation) await(int) (*keeper, error)    { return nil, errors.ErrUnsupported }
func (*vouchers) takeNext() bool                  { return false }
func (*vouchers) spend() bool                     { return false }
func dependsOnProcess(_, _ string) bool           { return true }
func installedBinary() string                     { return "" }
func openBinary() (*os.File, error)               { return nil, errors.ErrUnsupported }
