package broker

import (
	"path"
	"slices"
	"strings"
)

// incidental reports whether t is a cache file that a read-only program creates on the side and can do without. Unless
// a rule already allows it, it is refused with no question, because `git status` is not a change.
func (c *call) incidental(t *target) bool {
	if t.exists() {
		return false
	}
	program, args := c.program()
	folder, name := path.Split(t.path.Real)
	switch program = path.Base(program); {
	case program == "git":
		return name == "index.lock" && slices.Contains([]string{"status", "diff", "describe"}, gitSubcommand(args))
	case strings.HasPrefix(program, "python"):
		bytecode := name == "__pycache__" || path.Base(folder) == "__pycache__" && strings.Contains(name, ".pyc.")
		return bytecode && !strings.Contains(strings.Join(args, " "), "compile") // py_compile and compileall mean it
	case program == "top":
		return t.path.Folder // for settings that it may never save
	case program == "man":
		return strings.HasPrefix(folder, "/var/cache/man/")
	}
	return false
}

func gitSubcommand(args []string) string {
	for i := 0; i < len(args); i++ {
		if slices.Contains([]string{"-C", "-c", "--git-dir", "--work-tree"}, args[i]) {
			i++
		} else if !strings.HasPrefix(args[i], "-") {
			return args[i]
		}
	}
	return ""
}
