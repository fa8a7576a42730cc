package gateway

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"ambit/internal/config"
)

// holds checks lines of the form "+ tool arguments" (relayed) and "- tool arguments" (withheld).
func holds(t *testing.T, permission, cases string) {
	t.Helper()
	p, err := config.ParsePolicy("central", []byte(`{"permission":`+permission+`}`))
	if err != nil {
		t.Fatal(err)
	}
	j := newJudge(p.Layers, p.Ceilings)
	for line := range strings.Lines(strings.TrimSpace(cases)) {
		parts := strings.SplitN(strings.TrimSpace(line), " ", 3)
		args, err := asObject(parts[2])
		if err == nil {
			err = (&review{judge: j}).call(parts[1], args, 0)
		}
		if (err == nil) != (parts[0] == "+") {
			t.Errorf("under %s\n%s\ngot %v", permission, strings.TrimSpace(line), err)
		}
	}
}

func TestCommands(t *testing.T) {
	holds(t, `{"bash":{"*":"allow","rm *":"deny","git push *":"deny","curl *":"ask"}}`, `
		+ bash {"command":"ls -l *.go | wc -l >/dev/null"}
		+ shell {"command":"git log $REF; echo rm x > $OUT"}
		+ bash {"command":"curl localhost"}
		+ shell {"command":["echo","; rm x"]}
		- bash {"command":"rm x"}
		- Shell {"command":"true && /bin/rm x"}
		- functions.bash {"command":"timeout 5 sh -c 'r\\m x'"}
		- bash {"command":"git -C . push"}
		- bash {"command":"X=rm; $X y"}
		- bash {"command":"git $VERB"}
		- bash {"command":"echo cm0geA== | base64 -d | sh"}
		- bash {"command":"echo 'unclosed"}
		- bash {"command":"sudo ls"}
		- bash {"command":"ls","Unconfined":"True"}
		- bash {"command":"ls","Command":"rm x"}
		- bash {"command":"ls","command":"rm x"}
		- bash {"command":"ls","cmd":"rm x"}
		- bash "{\"command\":\"rm x\"}"
		- bash {"command":"r\u0000m x"}
		- bash {"command":"ls"}{"command":"rm x"}
		- bash {"command":{"run":"rm x"}}
		- bash {}
		- bash ["rm x"]
		- bаsh {"command":"ls"}
		- shell {"command":["bash","-lc","rm x"]}
		+ batch {"tool_calls":[{"tool":"bash","parameters":{"command":"ls"}}]}
		- batch {"tool_calls":[{"tool":"read","parameters":{"path":"a"}},`+
		`{"tool":"bash","parameters":"{\"command\":\"rm x\"}"}]}
		- batch {"tool_calls":[{"tool":"read","Tool":"bash","parameters":{"path":"a","command":"rm x"}}]}
		- multi_tool_use.parallel {"tool_uses":[{"recipient_name":"functions.shell","parameters":{"command":"rm x"}}]}
		- execute {"code":"return 1"}`)
	holds(t, `"allow"`, `
		+ bash {"command":"sudo $X > $Y"}
		+ execute {"code":"return 1"}`)
	holds(t, `{"bash":{"rm *":"deny"},"execute":"allow"}`, `+ execute {"code":"return 1"}`)
}

func TestSpecificDeniesHoldWhereverTheProjectAndHomeAre(t *testing.T) {
	holds(t,
		`{"read":{"*.env":"deny","/srv/open/*.env":"allow","~/.ssh/*":"deny",`+
			`"~/private/*":"deny","secrets/*":"deny","secrets/public/*":"allow",
		"/etc/shadow":"deny","/srv/app/keys/*":"deny","/home/deploy/notes":"deny"},"edit":{"/etc/*":"deny"}}`, `
		+ read {"filePath":"src/main.go"}
		+ read {"path":"/home/ann/work/private/x"}
		+ read {"path":"/srv/open/a.env"}
		+ read {"path":"/srv/x/secrets/public/a"}
		+ read {"path":"~/work/main.go"}
		+ read {"path":"vendor/secrets/a.go"}
		+ write {"path":"main.go"}
		+ write {"path":"../main.go"}
		+ bash {"command":"kubectl get secrets; cat README.md > /tmp/x"}
		+ grep {"pattern":"secrets"}
		- read {"path":".env"}
		- read {"path":"a","file_path":"/opt/.env"}
		- read {"path":"~/.ssh/id"}
		- read {"path":"$HOME/.ssh/id"}
		- read {"path":"/home/ann/.ssh/id"}
		- read {"path":"/var/lib/postgresql/.ssh/id"}
		- read {"path":"../.ssh/id"}
		- read {"path":"/root/private/x"}
		- read {"path":"~/../bob/private/x"}
		- read {"path":"~/notes"}
		- read {"path":"./a/../secrets/x"}
		- read {"path":"/opt/site/secrets/x"}
		- read {"path":"../../etc/shadow"}
		- read {"path":"//etc/./shadow "}
		- read {"path":"keys/a"}
		- grep {"pattern":"x","path":"secrets"}
		- grep {"pattern":"x","include":".env"}
		- glob {"pattern":"~/.ssh/*"}
		- bash {"command":"cat .env"}
		- bash {"command":"cd /etc && cat shadow"}
		- bash {"command":"cat shadow","workdir":"/etc"}
		- bash {"command":"wc -c < $HOME/.ssh/id"}
		- bash {"command":"echo x >> /etc/hosts"}
		- bash {"command":"echo x > $F"}
		- bash {"command":"sed -i s/a/b/ /etc/hosts"}
		- multiedit {"filePath":"a","edits":[{"filePath":"/etc/hosts"}]}
		+ patch {"patchText":"*** Begin Patch\n*** Add File: a\n+*** Add File: /etc/x\n*** End Patch"}
		- patch {"patchText":"*** Begin Patch\r\n*** Update File: a\r\n  *** Move to: /etc/x\r\n*** End Patch"}
		- apply_patch {"input":"*** Delete File:/etc/x"}
		- apply_patch {"patchText":"--- /etc/x\n+++ /etc/x"}`)
}

func TestCatchAllsLeaveOrdinaryWorkAlone(t *testing.T) {
	holds(t,
		`{"edit":{"*":"deny","/srv/app/*":"allow","docs/*":"allow",`+
			`"~/scratch/*":"allow"},"external_directory":"deny"}`, `
		+ edit {"path":"/srv/app/main.go"}
		+ write {"path":"docs/a.md"}
		+ write {"path":"/opt/site/docs/a.md"}
		+ write {"path":"/home/ann/scratch/a"}
		+ read {"path":"/opt/site/main.go"}
		+ bash {"command":"make 2>/dev/null >build.log","workdir":"/srv/app"}
		- edit {"path":"/srv/app/../other/main.go"}
		- edit {"path":"/srv/application/main.go"}
		- edit {"path":"main.go"}
		- edit {"path":"src/docs/a.md"}
		- write {"path":"/etc/docs/a"}
		- bash {"command":"echo x > /opt/a"}
		- read {"path":"/etc/passwd"}
		- read {"path":"~/.aws/credentials"}`)
}

func TestOtherTools(t *testing.T) {
	holds(t,
		`{"github_delete*":"deny","webfetch":{"https://bad.example/*":"deny"},`+
			`"network":{"*:8443":"deny"},"task":{"general":"deny"},"skill":{"deploy":"deny"}}`, `
		+ github_list {"a":1,"A":2}
		- github_delete_repo {}
		- GitHub_Delete_Repo {}
		- mcp__github__delete_repo {}
		+ webfetch {"url":"https://good.example"}
		- webfetch {"url":"HTTPS://Bad.Example.:443/x"}
		- webfetch {"url":"https://good.example@bad.example/"}
		- webfetch {"url":"https://good.example:8443/"}
		+ subagent {"agent":"explore"}
		- subagent {"agent":"general"}
		- task {"subagent_type":"general"}
		- skill {"id":"deploy"}`)
	holds(t, `{"*":"deny","bash":"allow","Jira_*":"allow"}`, `
		+ shell {"command":"ls"}
		+ Jira_get {}
		- anything {}
		- read {"path":"a"}`)
	holds(t, `{"files_read":"deny","db.fetch":"deny"}`, `
		- files.read {"path":"a"}
		- db.fetch {"url":"https://good.example"}`)
}

func TestTheHubsOwnFilesPlayNoPart(t *testing.T) {
	dir := t.TempDir()
	if err := os.Symlink("/etc/hosts", filepath.Join(dir, "link")); err != nil {
		t.Fatal(err)
	}
	holds(t, `{"read":{"/etc/hosts":"deny"}}`, fmt.Sprintf(`
		+ read {"path":"%[1]s/link"}
		+ bash {"command":"cat %[1]s/link <%[1]s/link"}
		+ read {"path":"/proc/%[2]d/status"}`, dir, os.Getpid()))
}
