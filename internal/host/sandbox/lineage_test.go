package sandbox

import (
	"os"
	"syscall"
	"testing"
)

func TestAPeerIsRefusedIfItsAncestorsCannotBeRead(t *testing.T) {
	for failure, admitted := range map[syscall.Errno]bool{
		syscall.EMFILE: false, syscall.ENOMEM: false,
		syscall.ENOENT: true, syscall.EPERM: true, // These are how hidepid hides a living process.
	} {
		err := checkAncestors(os.Getpid(), func(int) (string, int, error) { return "", 0, failure })
		if (err == nil) != admitted {
			t.Errorf("after %q: got %v, want admitted %t", failure, err, admitted)
		}
	}
}
