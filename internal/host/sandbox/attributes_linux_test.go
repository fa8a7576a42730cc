package sandbox_test

import (
	"testing"

	"golang.org/x/sys/unix"

	"ambit/internal/testkit"
)

func TestAReadDenyCoversAFilesAttributes(t *testing.T) {
	testkit.Need(t, "python3")
	r := newRig(t, supervisedHost(t), allowAll+"; read|secret|deny")
	for name, note := range map[string]string{"secret": canary, "plain": "noted"} {
		r.write(name, "text")
		if err := unix.Setxattr(r.root+"/"+name, "user.note", []byte(note), 0); err != nil {
			testkit.Lacks(t, "extended attributes: "+err.Error())
		}
	}
	r.prepare("ln -s secret link")
	for _, file := range []string{
		"'secret'", "'link'", "os.open('secret', os.O_WRONLY)", "'/proc/self/fd/%d' % os.open('secret', os.O_PATH)",
	} {
		r.refuses(python("print(os.getxattr("+file+", 'user.note'))"), `read "secret": deny`)
	}
	r.refuses(python("print(os.getxattr('secret', 'user.note', follow_symlinks=False))"), `read "secret": deny`)
	r.works("ls -l secret >/dev/null; cp -a plain copy; "+python("print(os.getxattr('copy', 'user.note'))"), "b'noted'")
	r.works(python("print(c.getxattr(b'plain', b'user.note', bytes(9), 2), os.strerror(ctypes.get_errno()))"),
		"-1 Numerical result out of range")
}

// Only a file that the command made may have its mode changed on the strength of an open descriptor.
func TestWritingToAFileIsNoLeaveToChangeItsMode(t *testing.T) {
	testkit.Need(t, "python3")
	r := newRig(t, supervisedHost(t), "bash|*|allow; external_directory|*|deny")
	busy := "[os.fchmod(os.open('own%d' % i, os.O_WRONLY | os.O_CREAT), 0o600) for i in range(9)]; "
	r.works(python(busy+"print(oct(os.stat('own8').st_mode))"), "0o100600")
	r.refuses(python(busy+"os.fchmod(os.open('/dev/full', os.O_WRONLY), 0o666)"), `external_directory "*": deny`)
}
