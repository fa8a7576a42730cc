package broker

import (
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"ambit/internal/host/files/fspath"
	"ambit/internal/host/sandbox/shim"
	"ambit/internal/policy/effect"
)

// exec judges a program's names and arguments, and lets the kernel go on. Only the caller can
// exec, so another thread could change them in between: this guards against mistakes, not malice.
func (c *call) exec(p place, argv uint64, flags int) reply {
	t, err := c.named(p, flags&(unix.AT_EMPTY_PATH|unix.AT_SYMLINK_NOFOLLOW))()
	if err != nil {
		return failed(err) // so a search of PATH asks nothing
	}
	words, err := c.argv(argv)
	if err != nil {
		return failed(err)
	}
	a := effect.Access{Permission: effect.Bash, Path: t.path}
	if len(words) > 0 {
		a.Names, a.Args = []string{words[0]}, words[1:]
	}
	a.Names = slices.Compact(append(a.Names, t.path.Typed, t.path.Real))
	if c.needsDoor(t, a.Names[0]) {
		a.Barred = "it cannot gain rights inside the sandbox; call it by its bare name, which leads to ambit's door"
	}
	if err := c.need(a, t.can(unix.X_OK)); err != nil {
		return failed(err)
	}
	if err := c.needInterpreter(t, a.Args); err != nil {
		return failed(err)
	}
	c.record(a)
	return reply{proceed: true}
}

// needsDoor reports whether a program is sudo or its like, and must go through the door. A caller that may already
// change its user can run su inside, as packages' scripts do, and any of them where PATH does not lead to the door.
func (c *call) needsDoor(program *target, calledAs string) bool {
	name := path.Base(program.path.Real)
	if c.callerHas(changingUser) && (name == "su" || !strings.Contains(calledAs, "/")) {
		return false
	}
	return program.stat.Mode&unix.S_ISUID != 0 && program.stat.Uid == 0 && slices.Contains(shim.Doors(), name)
}

// needInterpreter judges the program on a script's "#!" line, which the kernel starts without a further system call. A
// script that is one of the system's programs is judged by its own name alone.
func (c *call) needInterpreter(script *target, args []string) error {
	if !script.is(unix.S_IFREG) || ofSystem(script.path.Real) {
		return nil
	}
	var words []string
	c.asBroker(func() { words = shebang(script) })
	if len(words) == 0 || path.Base(words[0]) == "env" { // which goes on to start the real one
		return nil
	}
	if !c.allowsUnwatched(effect.Access{Permission: effect.Read, Path: script.path, Scratch: c.scratch(script)}) {
		words = words[:1] // a refusal would show the rest of the line
	}
	t, err := c.walk(unix.AT_FDCWD, words[0], followLast)
	if err != nil || !t.exists() {
		return nil //nolint:nilerr // the kernel says how it fails
	}
	return c.need(effect.Access{
		Permission: effect.Bash, Path: t.path,
		Names: slices.Compact([]string{words[0], t.path.Real}),
		Args:  slices.Concat(words[1:], []string{script.path.Typed}, args),
	}, script.can(unix.X_OK))
}

// shebang returns the words of a file's "#!" line, if it has one and can be read.
func shebang(file *target) []string {
	fd, err := unix.Open(ownFDPath(file.fd), unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	defer closeFD(fd)
	var head [256]byte // all that the kernel reads
	n, _ := unix.Read(fd, head[:])
	text, ok := strings.CutPrefix(string(head[:max(n, 0)]), "#!")
	if !ok {
		return nil
	}
	line, _, _ := strings.Cut(text, "\n")
	return strings.Fields(line)
}

func ofSystem(program string) bool {
	return slices.ContainsFunc([]string{"/usr", "/bin", "/sbin", "/snap", "/nix/store"},
		func(dir string) bool { return fspath.Within(program, dir) })
}
