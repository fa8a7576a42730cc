package discord

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"ambit/internal/testkit"
	"ambit/internal/testkit/fakemodel"
	"ambit/internal/testkit/fixture"
)

// The emulator is other people's reading of Discord's API. It listens on every interface, hence the namespace.
func TestDiscordAgainstAnIndependentEmulator(t *testing.T) {
	node, installed := testkit.Need(t, "node"), os.Getenv("AMBIT_DISCORD_TWIN")
	if installed == "" {
		testkit.Lacks(t, "AMBIT_DISCORD_TWIN does not name the folder in which .ci/install puts discord-digital-twin")
	}
	if !testkit.InNetns(t) {
		return
	}
	script, err := os.ReadFile("testdata/discord-twin/driver.mjs")
	if err != nil {
		t.Fatal(err)
	}
	driver := exec.CommandContext(t.Context(), node, "--input-type=module", "--eval", string(script), "Accept", "Deny",
		"Accept Always")
	driver.Dir, driver.Stderr = installed, t.Output()
	input, err := driver.StdinPipe()
	if err != nil {
		t.Fatal(err)
	}
	pipe, err := driver.StdoutPipe()
	if err == nil {
		err = driver.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	defer func() {
		input.Close()
		_ = driver.Wait()
	}()
	said := bufio.NewScanner(pipe)
	said.Scan()
	var twin struct{ API, Token, Channel, User string }
	if err := json.Unmarshal(said.Bytes(), &twin); err != nil {
		t.Fatalf("the driver said %q: %v", said.Text(), err)
	}

	h := testkit.NewHost(t, `{"permission": {"bash": "ask"}}`,
		fakemodel.Bash("mkdir accepted"), fakemodel.Bash("mkdir denied"), fakemodel.Bash("mkdir always"),
		fakemodel.Bash("mkdir always"), fakemodel.Say("Finished."), fakemodel.Say("Any time."))
	h.Write(fixture.OwnAmbitJSON, fmt.Sprintf(`{"discord": {"api_url": %q, "users": [%s], "channels": {%q: %q}}}`,
		twin.API, twin.User, twin.Channel, h.Project))
	h.Env = append(h.Env, "AMBIT_DISCORD_TOKEN="+twin.Token)
	bridge := h.Command("discord")
	bridge.Stderr = t.Output()
	if err := bridge.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() {
		_ = bridge.Process.Signal(os.Interrupt)
		_ = bridge.Wait()
	}()

	for said.Scan() && said.Text() != "done" {
		t.Log(said.Text())
	}
	if said.Text() != "done" {
		t.Fatal("the driver gave up")
	}

	send := func(answer string, args ...string) (thread string) {
		h.Model.Add(fakemodel.WriteText("denied/file", "x"), fakemodel.Say(answer))
		out := h.Run(append([]string{"send", "-p", "review", "--wait", "--timeout", "20s", "--json"}, args...)...)
		var got struct {
			Thread string `json:"thread_id"`
			Answer string
		}
		if json.Unmarshal([]byte(out.Stdout), &got) != nil || out.Code != 0 || got.Answer != answer {
			t.Fatalf("send %q: %+v", args, out)
		}
		return got.Thread
	}
	send("Still read only.", "--thread", send("Read only.", "-c", twin.Channel, "--permission", "edit:deny"))
	if made := strings.Fields(h.Shell("ls -d */")); strings.Join(made, " ") != "accepted/ always/" {
		t.Errorf("made %q", made)
	}
}
