package tui

import (
	"cmp"
	"errors"
	"math"
	"os"
	"os/exec" //nolint:depguard // the person's own editor, started by their own key
	"path/filepath"
	"strings"
	"time"

	tea "charm.land/bubbletea/v2"
)

// editOutside hands the draft to $EDITOR. The file is in memory where the host allows, and gone afterwards.
func (m *model) editOutside() tea.Cmd {
	getenv := m.opts.Getenv
	dir, err := os.MkdirTemp(cmp.Or(getenv("XDG_RUNTIME_DIR"), "/dev/shm"), "ambit-draft-")
	if err != nil {
		dir, err = os.MkdirTemp("", "ambit-draft-")
	}
	file := filepath.Join(dir, "prompt.md")
	if err == nil {
		err = os.WriteFile(file, []byte(m.editor.Value()), 0o600)
	}
	if err != nil {
		m.feed.failure("cannot make a file for the editor: "+err.Error(),
			"Set TMPDIR to a folder that you can write to.")
		return nil
	}
	// The variable may hold options, as in "code --wait".
	cmd := exec.Command("/bin/sh", "-c", cmp.Or(getenv("VISUAL"), getenv("EDITOR"), "vi")+` "$1"`, "sh", file)
	// A Ctrl-C in the editor signals the whole process group, but is not meant to end the session.
	m.ignoreInterruptUntil.Store(math.MaxInt64)
	return tea.ExecProcess(cmd, func(err error) tea.Msg {
		m.reflow.wipe() // this runs on the UI's goroutine
		// On a busy host, the editor can be seen to end before ambit has had the same signal.
		m.ignoreInterruptUntil.Store(time.Now().Add(time.Second).UnixNano())
		text, readErr := os.ReadFile(file)
		err = errors.Join(err, readErr, os.RemoveAll(dir))
		return change(func(m *model) tea.Cmd {
			if err != nil {
				m.feed.failure("the editor failed: "+err.Error(),
					"Your draft is as it was. Set EDITOR to the editor that you use.")
			} else {
				m.editor.SetValue(strings.TrimRight(string(text), "\r\n"))
			}
			return m.drafted()
		})
	})
}
