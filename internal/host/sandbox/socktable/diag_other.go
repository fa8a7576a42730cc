//go:build !linux

package socktable

import "errors"

type diag struct{}

func (*diag) close()                                       {}
func (*diag) receivers(Protocol, uint16) ([]uint64, error) { return nil, errors.ErrUnsupported }
func (*diag) peer(uint64) (uint64, error)                  { return 0, errors.ErrUnsupported }
func (*diag) boundName(File) string                        { return "" }
