package root

import (
	"strings"
	"testing"

	"ambit/internal/testkit"
	"ambit/internal/testkit/fakemodel"
)

// newFilesServer adds root's files, and the users pat (sudo with a password), lee (one command) and kim (no sudo).
func newFilesServer(t *testing.T) watchedServer {
	s := newWatchedServer(t)
	s.Must(t, `for u in pat lee kim
		do useradd -m -s /bin/bash $u; cp -r ~ops/.config /home/$u; chown -R $u: /home/$u; done
		echo pat:harbour-7 | chpasswd; echo 'Defaults logfile=/run/sudo.log, loglinelen=0, !lecture' >>/etc/sudoers
		printf '%s\n' 'pat ALL=(ALL) ALL' 'lee ALL=(root) NOPASSWD: /usr/bin/id' >/etc/sudoers.d/more
		echo port=80 >/etc/shop.conf; mkdir -m 700 /srv/app; cd /srv/app; mkdir sub
		printf 'name=fig\nport=80\n' >a.conf; chown 1:2 a.conf; chmod 640 a.conf
		echo port=pear >sub/b.conf; echo port=quince | tee denied .pgpass; ln -s denied link`)
	return s
}

func (s watchedServer) attend(user, line string, calls ...fakemodel.Step) *testkit.Terminal {
	s.model.Add(append(calls, fakemodel.Say("DONE"))...)
	return testkit.OnTerminal(s.t, s.Command(s.t.Context(), user, "script", "-qec", "TERM=dumb "+line, "/dev/null"))
}

func reply(term *testkit.Terminal, keys string, shown ...string) {
	for _, text := range shown {
		term.Expect(text)
	}
	term.Type(keys + "\n")
}

func editPort(name string) fakemodel.Step {
	return fakemodel.Call("edit", `{"filePath": "`+name+`", "oldString": "port=80", "newString": "port=81"}`)
}

func readOf(name string) fakemodel.Step { return fakemodel.Call("read", `{"filePath": "`+name+`"}`) }

func TestOnePasswordServesOneSession(t *testing.T) {
	s := newFilesServer(t)
	const line, prompt = `ambit run --permission 'bash:allow' --permission 'bash:sudo *:allow' go`, "password for pat:"
	term := s.attend("pat", line+"; sudo -n true", fakemodel.Bash(`sudo echo piped | sudo cat && sudo id -un`),
		fakemodel.Bash(`for i in 1 2 3; do sudo id -u & done; wait`),
		// The second sudo needs the terminal while the first still has it.
		fakemodel.Bash(`sudo sh -c 'echo up; exec sleep 600' | { read; sudo -k; sudo pkill -x sleep; }`))
	reply(term, "harbour-7", prompt)
	reply(term, "harbour-7", "sudo -k", prompt)
	term.Expect("DONE")
	term.Expect("a password is required") // in the user's own shell
	term.Wait()
	if n := strings.Count(term.Output(), prompt); n != 2 {
		t.Errorf("%d prompts:\n%s", n, term.Output())
	}
	told, _ := s.run("pat", `--permission 'bash:sudo *:allow'`, fakemodel.Bash("sudo -n id"))
	if strings.Contains(told[0], "uid=0") {
		t.Errorf("another session needed no password: %s", told[0])
	}
}

func TestRootsFilesAreEditedAfterOneQuestionAndUndone(t *testing.T) {
	s := newFilesServer(t)
	const state = `cd /srv/app; stat -c '%u:%g %a %i' a.conf; cat a.conf /etc/shop.conf; ls`
	before := s.Must(t, state)
	term := s.attend("pat", "ambit", editPort("/etc/shop.conf"), editPort("/srv/app/a.conf"),
		fakemodel.Call("write", `{"filePath": "/srv/app/new", "content": "fresh\n"}`))
	term.Type("go\n")
	reply(term, "harbour-7", "password for pat:")
	reply(term, "y", "as root?", "+port=81", "Allow?")
	reply(term, "y", "as root?", "+port=81", "Allow?")
	if strings.Contains(term.Output(), "fig") {
		t.Error("a line of root's file was shown before any answer")
	}
	reply(term, "y", "as root?", "+fresh", "Allow?")
	term.Expect("DONE")
	after := strings.Replace(strings.ReplaceAll(before, "port=80", "port=81"), "link\n", "link\nnew\n", 1)
	testkit.Contains(t, s.Must(t, state), after)
	term.Type("/diff\n")
	reply(term, "/undo", "its mode hides the content", "+port=81")
	if shown := term.Output(); strings.Contains(shown[strings.LastIndex(shown, "DONE"):], "fig") {
		t.Errorf("/diff shows a line of root's file:\n%s", shown)
	}
	reply(term, "y", "as root?", "Allow?")
	term.Expect("Undone")
	testkit.Contains(t, s.Must(t, state), before)
	term.Type("/redo\n")
	reply(term, "y", "as root?", "Allow?")
	term.Expect("Redone")
	testkit.Contains(t, s.Must(t, state), after)
	testkit.Contains(t, s.Must(t, "cat /run/sudo.log"), "--root-file write /etc/shop.conf", "--root-file undo apply")
}

func TestRootsFileThatCannotBeSavedIsEditedOnceThatIsApproved(t *testing.T) {
	s := newFilesServer(t)
	s.Must(t, `seq 300000 | tee -a /etc/shop.conf >>/srv/app/a.conf; mkdir -p /etc/ambit
		echo '{"storage": {"undo_budget": "1 MiB"}}' >/etc/ambit/ambit.json`)
	term := s.attend("ops", "ambit run go", editPort("/etc/shop.conf"), editPort("/srv/app/a.conf"))
	reply(term, "y", "as root?", "this cannot be undone", "Allow?")
	// Only root can see how large a file in a closed folder is.
	reply(term, "y", "Cannot be undone: /etc/shop.conf", "as root?", "Allow?")
	reply(term, "y", "this cannot be undone", "Allow?")
	term.Expect("Cannot be undone: /srv/app/a.conf")
	term.Expect("DONE")
	s.Must(t, "grep -q port=81 /etc/shop.conf; grep -q port=81 /srv/app/a.conf")
}

func TestAPrivateFileIsEditedAfterOneQuestionAndStaysUnseen(t *testing.T) {
	s := newFilesServer(t)
	s.Must(t, `cd /etc; printf 'key=quince\nport=80\nkey=quince\n' | tee closed.conf >shared.conf
		chmod 600 closed.conf; chmod 640 shared.conf; chgrp ops shared.conf`)
	for _, name := range []string{"/etc/closed.conf", "/etc/shared.conf"} {
		twice := fakemodel.Call("edit", `{"filePath": "`+name+`", "oldString": "key=", "newString": "word="}`)
		term := s.attend("ops", "ambit run go", editPort(name), twice)
		reply(term, "y", "as root?", "+port=81", "Allow?")
		reply(term, "y", "as root?", "+word=", "Allow?")
		term.Expect("DONE")
		term.Wait()
		requests := s.model.Requests()
		told := strings.Join(requests[len(requests)-1].Texts("tool"), "\n")
		testkit.Contains(t, told, "Edited", "one place")
		testkit.Contains(t, s.Must(t, "cat "+name), "key=quince\nport=81\nkey=quince\n")
		all := told + term.Output() + s.Must(t, "runuser -l ops -c 'ambit audit show --json'")
		if strings.Contains(all, "quince") {
			t.Errorf("a line of %s was shown:\n%s", name, all)
		}
	}
}

func TestRulesHoldForRootsFiles(t *testing.T) {
	s := newFilesServer(t)
	const deny = `--permission 'read:/srv/app/denied:deny' `
	grep := fakemodel.Call("grep", `{"pattern": "port", "path": "/srv/app"}`)
	term := s.attend("ops", "ambit run "+deny+"go", grep, readOf("/srv/app/a.conf"), readOf("/srv/app/sub"),
		readOf("/srv/app/sub/b.conf"), fakemodel.Call("glob", `{"pattern": "*.conf", "path": "/srv/app"}`),
		readOf("/srv/app/denied"), readOf("/srv/app/link"), readOf("/root/.local/share/ambit/auth.json"))
	reply(term, "a", "Search these files as root?", "Allow?")
	term.Expect("DONE")
	term.Wait()
	requests := s.model.Requests()
	told := requests[len(requests)-1].Texts("tool")
	for i, want := range []string{
		"sub/b.conf:1: port=pear", "name=fig", "b.conf", "port=pear", "sub/b.conf", "Denied", "not followed", "Denied",
	} {
		if !strings.Contains(told[i], want) || strings.Contains(told[i], "quince") {
			t.Errorf("call %d: want %q, got %s", i, want, told[i])
		}
	}
	edit := editPort("/etc/shop.conf")
	for _, c := range []struct {
		user, flags string
		call        fakemodel.Step
		want        string
	}{
		{"ops", "--permission read:allow", readOf("/srv/app/a.conf"), "only a person"},
		{"ops", "--auto --permission '*:allow'", readOf("/srv/app/a.conf"), "only a person"},
		{"ops", "--auto --permission sudo_read:allow", readOf("/srv/app/a.conf"), "name=fig"},
		{"ops", "--auto --permission sudo_read:allow", readOf("/srv/app/.pgpass"), "only a person"},
		{"ops", "--auto --permission 'bash:sudo *:deny'", readOf("/srv/app/a.conf"), "Denied"},
		{"ops", "--auto --permission '*:allow' --permission 'edit:/etc/*:allow'", edit, "only a person"},
		{"lee", "", edit, "sudo does not let"},
		{"kim", "", edit, "sudo does not let"},
		{"ops", "--permission sudo_edit:allow --permission 'edit:/etc/*:deny'", edit, "Denied"},
		{"ops", "--auto --permission 'sudo_edit:/etc/*:allow'", edit, "Edited"},
	} {
		if told, _ := s.run(c.user, c.flags, c.call); !strings.Contains(told[0], c.want) {
			t.Errorf("%s %s: want %q, got %s", c.user, c.flags, c.want, told[0])
		}
	}
}
