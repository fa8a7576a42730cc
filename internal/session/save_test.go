package session_test

import (
	"testing"

	"ambit/internal/session/question"
	"ambit/internal/testkit/fakemodel"
)

func TestSaveRefusesWhatARuleWouldWiden(t *testing.T) {
	for name, call := range map[string]fakemodel.Step{
		"any input":    bash("awk -f - <<E\nBEGIN {}\nE"),
		"changes too":  fakemodel.Call("read", `{"filePath": "../outside/notes/a.txt"}`),
		"any redirect": bash("awk 1 <a.txt"),
	} {
		t.Run(name, func(t *testing.T) {
			d := newDesk(t, `{"permission": {"bash": "ask"}}`)
			d.Write("../outside/notes/a.txt", "")
			d.answer = question.Always
			d.open(fresh).asks(call)
			has(t, d.fail("/permissions", "", "Save"), "no rule can say", "Nothing was saved")
			d.holds("../home/.config/ambit/ambit.json", "")
		})
	}
}
