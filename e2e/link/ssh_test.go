package link

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"ambit/internal/session/question"
	"ambit/internal/testkit"
	"ambit/internal/testkit/fakemodel"
	"ambit/internal/testkit/fixture"
	"ambit/internal/testkit/server"
	"ambit/internal/text/hint"
)

func TestRealSSHAsksThroughTheSession(t *testing.T) {
	ssh := testkit.Need(t, "ssh")
	web := server.New(t, testkit.Binary())
	var asked []string
	withRealSSH := func(r *rig) {
		key := r.Shell(`ssh-keygen -q -t ed25519 -N 'open sesame' -f ../key && cat ../key.pub`)
		web.Must(t, `ssh-keygen -A; mkdir -p /run/sshd; id web || useradd -m -s /bin/bash -p '*' web; cd /home/web
			mkdir -p .ssh .config/ambit; echo "$KEY" >.ssh/authorized_keys; echo 'echo noise' >.bashrc
			echo '{"permission": "allow"}' >.config/ambit/ambit.json; chown -R web: .`, "KEY="+key)
		sshd := web.Command(t.Context(), "root", "/usr/sbin/sshd", "-i", "-oUsePAM=no")
		words := []string{"exec", "env", "-i", sshd.Env[0]}
		for _, word := range sshd.Args {
			words = append(words, "'"+strings.ReplaceAll(word, "'", `'\''`)+"'")
		}
		script(r, "../sshd", strings.Join(words, " "))
		r.Write("../ssh_config", "User web\nProxyCommand $ROOT/sshd\nIdentityFile $ROOT/key\nIdentityAgent none\n"+
			"UserKnownHostsFile $ROOT/known_hosts\nForwardAgent yes\n")
		script(r, "../bin/ssh", "exec "+ssh+` -F $ROOT/ssh_config "$@"`)
		t.Setenv("PATH", r.Root+"/bin:"+os.Getenv("PATH"))
	}
	alone := newRig(t, "{}", withRealSSH, func(r *rig) { r.opts.Ask = nil })
	err := alone.Connect(t.Context())
	testkit.Contains(t, fmt.Sprint(err, hint.Of(err)), "nothing ran", "Host key verification failed", "ssh-agent")

	r := newRig(t, "{}", withRealSSH, func(r *rig) {
		r.opts.Ask = func(_ context.Context, q question.Question) (question.Answer, error) {
			if asked = append(asked, q.Title); q.Secret {
				return question.Answer{Text: "open sesame"}, nil
			}
			return question.Answer{Picked: []int{1}}, nil
		}
	})
	if got := r.must(r.bash("id -un; pwd")); strings.TrimSpace(got) != "web\n/home/web" || len(asked) != 2 {
		t.Fatalf("got %q after %q", got, asked)
	}
	testkit.Contains(t, asked[0], "On web: ", "fingerprint", "SHA256:")
	testkit.Contains(t, asked[1], "On web: ", "passphrase")
}

func TestAnEditorIsNotToldThatAHostsFileIsItsOwn(t *testing.T) {
	r := newRig(t, `{"permission": {"*": "allow", "edit": "ask"}}`)
	r.Write("a.txt", "old\n")
	testkit.Must(t, os.MkdirAll(r.Root+"/bin", 0o755))
	script(r, "../bin/ssh", pipeSSH)
	r.Env = append(r.Env, "PATH="+r.Root+"/bin:"+filepath.Dir(testkit.Binary())+":/usr/bin:/bin")
	r.Model.Add(fakemodel.Say("first"), fakemodel.Edit("a.txt", "old", "new"), fakemodel.Say("second"))
	r.Succeed("run", "--host", "web", "go")
	id := regexp.MustCompile(`"id": "(ses_\w+)"`).FindStringSubmatch(r.Succeed("export", "--sanitize").Stdout)[1]
	editor := fixture.NewEditor(t, r.Host)
	editor.Call("session/load", fmt.Sprintf(`{"sessionId": %q, "cwd": %q, "mcpServers": []}`, id, r.Project))
	editor.Session, editor.Answers = id, []string{"once"}
	editor.Prompt("mend it")
	testkit.Contains(t, strings.Join(editor.Questions, ""), "On web: ", "edit [web] a.txt", "+new")
	testkit.Contains(t, editor.Received, "[web] a.txt", "second")
	if strings.Contains(editor.Received, `"path":`) || r.Read("a.txt") != "new\n" {
		t.Errorf("the editor got %s", editor.Received)
	}
}
