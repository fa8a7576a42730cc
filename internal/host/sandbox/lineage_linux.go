package sandbox

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// nameAndParent returns the last part of a process's argv[0], and its parent.
func nameAndParent(pid int) (name string, parent int, err error) {
	process := "/proc/" + strconv.Itoa(pid)
	args, err := os.ReadFile(process + "/cmdline")
	if err != nil {
		return "", 0, err
	}
	name, _, _ = strings.Cut(string(args), "\x00")
	parent, err = parentOf(process)
	return filepath.Base(name), parent, err
}

func parentOf(process string) (int, error) {
	data, err := os.ReadFile(process + "/stat")
	if err != nil {
		return 0, err
	}
	stat := string(data)
	fields := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])
	if len(fields) < 2 {
		return 0, os.ErrNotExist
	}
	return strconv.Atoi(fields[1])
}
