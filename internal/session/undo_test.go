package session_test

import (
	"os"
	"testing"

	"ambit/internal/session"
	"ambit/internal/session/question"
	"ambit/internal/testkit/fakemodel"
)

func TestUndoAndRedoAcrossRestarts(t *testing.T) {
	done := fakemodel.Say("done")
	d := newDesk(t, `{}`, read("a.txt"), write("a.txt", "one\n"), done,
		write("a.txt", "two\n"), write("a.txt", "three\n"),
		fakemodel.Call("task", `{"subagent_type": "general", "description": "d", "prompt": "p"}`),
		write("new/b.txt", "b\n"), done, done)
	d.Shell("rm -rf .git; chmod 751 a.txt")
	d.answer = question.Once
	d.open(fresh)
	has(t, d.fail("/undo"), "nothing to undo")
	d.do("first")
	d.do("second")
	d.do("only a question")
	has(t, d.do("/diff"), "-original", "+three", "+b")

	has(t, d.open(resumed).do("/undo"), "Undone: second", "new/ removed, with 1 inside")
	d.holds("a.txt", "one\n")
	if _, err := os.Stat(d.Path("new/b.txt")); err == nil {
		t.Fatal("the subagent's file is still there")
	}
	d.do("/undo")
	d.holds("a.txt", "original\n")
	has(t, d.Shell("ls -l a.txt"), "rwxr-x--x")
	has(t, d.do("/diff"), "no change")
	d.do("and now?")
	has(t, d.sent(), "The user undid your changes", "new/: removed")

	d.open(session.Settings{Continue: true, Fork: true}).do("/redo")
	d.holds("a.txt", "one\n")
	d.do("/redo")
	d.holds("a.txt", "three\n")
	d.holds("new/b.txt", "b\n")
	has(t, d.fail("/redo"), "nothing to redo")

	d.do("/undo")
	d.Model.Add(write("c.txt", "c\n"))
	d.do("third")
	has(t, d.fail("/redo"), "nothing to redo")
	has(t, d.Shell("cat ../home/.local/share/ambit/audit/*"), `"tool":"undo","title":"second"`)
}

func TestUndoIsAllOrNothing(t *testing.T) {
	for name, change := range map[string]string{
		"edited":    "echo mine >> b.txt",
		"linked":    "mv b.txt c.txt; ln -s c.txt b.txt",
		"removed":   "rm b.txt",
		"read-only": "chmod 444 b.txt",
	} {
		t.Run(name, func(t *testing.T) {
			d := newDesk(t, `{}`, read("a.txt"), read("b.txt"), write("a.txt", "new\n"), write("b.txt", "new\n"))
			d = d.open(fresh)
			d.Write("b.txt", "old\n")
			d.do("go")
			d.Shell(change)
			before := d.Read("b.txt")
			has(t, d.fail("/undo"), "b.txt")
			d.holds("a.txt", "new\n")
			d.holds("b.txt", before)
			d.Shell("rm -f b.txt; echo new > b.txt")
			d.do("/undo")
			d.holds("b.txt", "old\n")
			d.Write("a.txt", "mine\n")
			has(t, d.fail("/redo"), "a.txt: was changed later")
			d.holds("b.txt", "old\n")
		})
	}
}

func TestUndoKeepsAChangeBetweenTwoEdits(t *testing.T) {
	d := newDesk(t, `{}`).open(fresh)
	d.Model.Add(read("a.txt"), write("a.txt", "one\n"),
		fakemodel.All(fakemodel.Do(func() { d.Write("a.txt", "one\nmine\n") }),
			fakemodel.Call("read", `{"filePath": "a.txt"}`)),
		write("a.txt", "two\nmine\n"))
	d.do("go")
	has(t, d.fail("/undo"), "would be lost")
	d.holds("a.txt", "two\nmine\n")
}

func TestUndoCanSkipAFileThatWasChangedLater(t *testing.T) {
	done := fakemodel.Say("done")
	d := newDesk(t, `{}`, write("b.txt", "b\n"), done, write("c.txt", "c\n"), write("d.txt", "d\n"), done).open(fresh)
	d.do("first")
	d.do("second")
	d.Write("c.txt", "mine\n")
	has(t, d.fail("/undo"), "c.txt", "No file was touched", "/undo skip")
	has(t, d.do("/undo skip"), "d.txt removed", "Not restored", "c.txt")
	has(t, d.do("/undo"), "Undone: first")
	d.holds("c.txt", "mine\n")
}

func TestUndoCoversCommandsAndEditsAlike(t *testing.T) {
	d := newDesk(t, `{"permission": {"bash": "allow"}}`, read("a.txt"), write("a.txt", "new\n"),
		bash("mv a.txt b.txt; echo x >> b.txt")).open(fresh)
	if d.status().Level != "full" && os.Getenv("CI") == "" {
		t.Skip("this host cannot watch commands")
	}
	d.do("go")
	has(t, d.sent(), "Files: moved a.txt")
	d.do("!rm b.txt")
	has(t, d.do("/undo"), "Undone: rm b.txt", "b.txt recreated")
	has(t, d.do("/undo"), "Undone: go", "moved back from b.txt")
	d.holds("a.txt", "original\n")
}
