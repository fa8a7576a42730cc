package safefile

import (
	"errors"
	"maps"
	"strings"

	"golang.org/x/sys/unix"
)

const maxAttribute = 64 << 10 // the kernel's limit on a value, and on the list of names

func (f *File) mode() uint32 { return uint32(f.stat.Mode) & 0o7777 } //nolint:unconvert // 16 bits on macOS

// copyMetadata gives f the owner, mode and extended attributes of old. The attributes include the ACL and the label.
func (f *File) copyMetadata(old *File) error {
	if err := unix.Fchown(f.fd, int(old.stat.Uid), int(old.stat.Gid)); err != nil {
		return err
	}
	want, err := old.attributes()
	if err != nil {
		return err
	}
	have, err := f.attributes()
	if err != nil {
		return err
	}
	for name := range have {
		if _, ok := want[name]; !ok { // inherited from the folder
			err = errors.Join(err, unix.Fremovexattr(f.fd, name))
		}
	}
	for name, value := range want {
		if got, ok := have[name]; !ok || got != value {
			err = errors.Join(err, unix.Fsetxattr(f.fd, name, []byte(value), 0))
		}
	}
	if err := errors.Join(err, unix.Fchmod(f.fd, old.mode()), unix.Fstat(f.fd, &f.stat)); err != nil {
		return err
	}
	// Some file systems accept these calls and do nothing.
	if have, err = f.attributes(); err != nil || !maps.Equal(have, want) ||
		f.mode() != old.mode() || f.stat.Uid != old.stat.Uid || f.stat.Gid != old.stat.Gid {
		return errNoTwin
	}
	return f.sync()
}

func (f *File) attributes() (map[string]string, error) {
	buf := make([]byte, maxAttribute)
	n, err := unix.Flistxattr(f.fd, buf)
	if errors.Is(err, errors.ErrUnsupported) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	values := map[string]string{}
	for name := range strings.SplitSeq(string(buf[:n]), "\x00") {
		if name == "" || name == "security.ima" || name == "security.evm" { // digests of the old content
			continue
		}
		if n, err = unix.Fgetxattr(f.fd, name, buf); err != nil {
			return nil, err
		}
		values[name] = string(buf[:n])
	}
	return values, nil
}
