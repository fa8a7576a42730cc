package files

import (
	"runtime"
	"strings"
	"testing"

	"ambit/internal/testkit"
	"ambit/internal/testkit/fakemodel"
)

func TestTheRulesJudgeTheFileBehindAnOddName(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("other systems refuse names that are not UTF-8")
	}
	h := testkit.NewHost(t, `{"permission": {"*": "allow", "read": {"*": "allow", "*.key": "deny"}}}`)
	h.Write("caf\xe9/menu\xe8", "plum\n")
	h.Write("caf\xe9/a\n.key", "canary\n")
	h.Model.Add(
		fakemodel.Callf("bash", `{"command": "ls", "workdir": %q}`, `"caf\xe9"`),
		fakemodel.Callf("read", `{"filePath": %q}`, `caf\xe9/menu\xe8`),
		fakemodel.Callf("read", `{"filePath": %q}`, `"caf\xe9/a\n.key"`),
		fakemodel.Callf("read", `{"filePath": %q}`, `"caf\xe9"/"a\n.k\x65y"`),
	)
	testkit.Finish(t, h.Command("run", "look"))
	told := h.Told()
	testkit.Contains(t, told[0], `menu\xe8`)
	testkit.Contains(t, told[1], "plum")
	for _, refusal := range told[2:4] {
		if testkit.Contains(t, refusal, "*.key"); strings.Contains(refusal, "canary") {
			t.Error(refusal)
		}
	}
}

func TestTheOneErrorInALongOutputReachesTheModel(t *testing.T) {
	h := testkit.NewHost(t, `{"permission": "allow"}`)
	h.Model.Add(fakemodel.Callf("bash", `{"command": "seq 3000000; echo no space left; seq 9000"}`))
	testkit.Finish(t, h.Command("run", "look"))
	told := h.Told()[0]
	if testkit.Contains(t, told, "\n3000001: no space left\n"); len(told) > 2000 {
		t.Errorf("the result has %d bytes", len(told))
	}
}
