package sandbox

import (
	"errors"
	"os"
)

// macOS has no supervisor, so no sudo ever starts a keeper there.
type invitation struct{}

func newInvitation() (*invitation, error)  { return nil, errors.ErrUnsupported }
func (*invitation) String() string         { return "" }
func (*invitation) close()                 {}
func (*invitation) await(int) (int, error) { return -1, errors.ErrUnsupported }
func acceptInvitation(string) (int, error) { return -1, errors.ErrUnsupported }
func installedBinary() string              { return "" }
func openBinary() (*os.File, error)        { return nil, errors.ErrUnsupported }
