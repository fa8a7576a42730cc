package redact

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"strings"
	"testing"

	"ambit/internal/model"
)

func TestOrdinaryTextStays(t *testing.T) {
	certificate := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: newMaker(1).bytes(700)}))
	for _, text := range []string{
		certificate, Note, "PasswordAuthentication no", "passwd:         files systemd",
		"%sudo ALL=(ALL) NOPASSWD: ALL", "PWD=/home/a", "password: ${DB_PASSWORD}",
		"sshd[1]: Failed password for root from 10.0.0.1 port 22 ssh2", "password_file: /run/secrets/db",
		"max_tokens: 4096", "proxy_pass http://app:8080/a@b;",
		"password\trequisite\tpam_deny.so", "ssl_certificate_key /etc/ssl/private/a.key;",
		`password = os.environ["P"]`, "/etc/passwd:root:x:0:0", "--- PASS: TestA (0.00s)",
		"sha256:" + newMaker(1).text(hexes, 64), "sk-ssh-ed25519-cert-v01@openssh.com",
		"task-runner-deployment-7d9f8b6c5d", "error: invalid token: expired", "password= user=a",
		"sudo: a : 3 incorrect password attempts ; TTY=pts/0", "  --password PASSWORD  the password to use",
		"mysql -u root -p app", `fmt.Print("Password: ")`, "a@example.com 10.1.2.3",
		"docker run --name mongo -p 27017:27017 mongo", "docker run --user 1000:1000 -u www-data:www-data a",
		"arn:aws:logs:*:*:log-group:app", "daemon:*:19000:0:99999:7:::",
		"cpe:2.3:a:f5:nginx:1.2:*:*:*:*:*:*:*", "echo done | tee log", "gzip -P x",
		"kubectl create configmap a --from-literal=mode=fast",
		"auth: OAuth2Bearer", "Signature: sha256WithRSAEncryption",
		"kind: ConfigMap\ndata:\n  mode: production\n  commit: " + newMaker(1).text(hexes, 40),
		"certificate-authority-data: " + base64.StdEncoding.EncodeToString([]byte(certificate)),
		"the user identified by name", "GET /a?code=404", "connect to mail.example.org:25 failed:timeout here",
		"2024-01-05 10:00:25 INFO:root:started", "tcp 0 0 10.0.0.1:587 client.example.org:54321x",
		"wget https://example.org/a.zip -P downloads", "find . -name a.7z -print",
		"systemctl show mongo -p ActiveState", "docker run --name mongo -p 27017:27017/tcp mongo",
		"performance actions/cache@v4", "within:a/b@c",
		"user bob on pts/0 ran cat a >out.txt", "the report is generated for bob@example.org: success",
		`{"sessionId": "c090a3c6-f962-49ae-bd60-7c52c9c05650"}`,
		"kind: Secret\ndata:\n  namespace: aW5ncmVzcy1uZ2lueA==\nstringData:\n  DB_HOST: db.internal.example",
		"kubectl create secret generic a --from-literal=username=deploy",
	} {
		if out, n := must(t, Options{}).Text(text); out != text || n != 0 {
			t.Errorf("%q became %q", text, out)
		}
	}
}

func TestAKnownValueIsKnownThroughBase64(t *testing.T) {
	r := must(t, Options{})
	r.Learn("password=Xy7hunter2Qz\ndata:\n  smtp: U29tbWVyMjAyNCE=\n")
	for _, text := range []string{"Xy7hunter2Qz", "a:Xy7hunter2Qz\n", "bob:Xy7hunter2Qz"} {
		out, n := r.Text(base64.StdEncoding.EncodeToString([]byte(text)))
		if n != 1 || len(placeholderForm().ReplaceAllString(out, "")) > 9 {
			t.Errorf("the base64 of %q became %q", text, out)
		}
	}
	if out, n := r.Text("Sommer2024!"); n != 1 {
		t.Errorf("the decoded value became %q", out)
	}
}

func TestPersonalData(t *testing.T) {
	r := must(t, Options{Personal: true, Patterns: []string{`patient (?P<secret>P-\d+)`}})
	for text, want := range map[string]string{
		"to=<jo.b+x@example.co.uk>,": "to=<email>,", "from 203.0.113.9:22.": "from ip:22.",
		"[2001:db8::1]:443": "[ip]:443", "IBAN DE89 3704 0044 0532 0130 00 EUR": "IBAN iban EUR",
		"GB82WEST12345698765432": "iban", "4111 1111 1111 1111 12/29": "card 12/29",
		"378282246310005,": "card,", "patient P-12 left": "patient custom left",
		"4111111111111112 DE89370400440532013001 127.0.0.1 10:20:30 getty@tty1.service std::vector 1.2.3": "",
	} {
		out, _ := r.Text(text)
		out = placeholderForm().ReplaceAllStringFunc(out, func(p string) string { return strings.Split(p, ":")[1] })
		if want != "" && out != want || want == "" && out != text {
			t.Errorf("%q became %q", text, out)
		}
	}
}

func TestPlaceholdersFollowTheKey(t *testing.T) {
	with := func(key string) string {
		out, _ := must(t, Options{Key: func() []byte { return []byte(key) }}).Text("password=hunter2")
		return out
	}
	if first := with("a"); first != with("a") || first == with("b") {
		t.Errorf("%s, %s", first, with("b"))
	}
}

func TestWhatIsSettledLeaksNothing(t *testing.T) {
	m := newMaker(3)
	for _, p := range append(m.plants(), in("held", "open sesame 42", "say § now")...) {
		for _, most := range []int{1, 90} {
			r := must(t, Options{Credentials: func() []string { return []string{"open sesame 42"} }})
			for n := 0; n < len(p.text); n += 1 + m.IntN(most) + len(p.text)/100 {
				if out, _ := r.Text(p.text[:r.Settled(p.text[:n])]); p.leaks(out) {
					t.Errorf("after %d bytes: %.400q", n, out)
					break
				}
			}
		}
	}
	const prose = "The disk is full, and 日本語 is fine"
	if n := must(t, Options{}).Settled(prose); n != len(prose) {
		t.Errorf("only %q is settled", prose[:n])
	}
}

func TestNoCutLeaks(t *testing.T) {
	for _, p := range newMaker(4).plants() {
		for cut := 1; cut < len(p.text); cut += 1 + len(p.text)/40 {
			r := must(t, Options{})
			_, end := r.Whole(p.text, 0, cut)
			start, _ := r.Whole(p.text, cut, len(p.text))
			for _, part := range []string{p.text[:end], p.text[start:]} {
				if out, _ := r.Fresh().Text(r.Mark(part)); p.leaks(out) {
					t.Fatalf("cut at %d: %.300q", cut, out)
				}
			}
		}
	}
}

type recorder struct{ last model.Request }

func (r *recorder) Stream(_ context.Context, req model.Request, _ func(model.Delta)) (model.Reply, error) {
	r.last = req
	return model.Reply{}, nil
}

func TestClientChangesOnlyWhatHoldsASecret(t *testing.T) {
	next, count := &recorder{}, 0
	c := &Client{
		Redactor: must(t, Options{}), Next: next,
		Counted: func(ctx context.Context, n int) context.Context { count = n; return ctx },
	}
	call := model.Call{ID: "1", Arguments: `{"command": "echo 'qu\"ote9Zx'", "password": "abc"}`}
	req := model.Request{
		Messages: []model.Message{{Text: "token=a1b2c3d4e5"}, {Reasoning: `try qu"ote9Zx`, Calls: []model.Call{call}}},
	}
	_, _ = c.Stream(t.Context(), req, nil)
	first := next.last.Messages[0].Text
	req.Messages = append(req.Messages, model.Message{Answers: call, Text: "PASSWORD='qu\"ote9Zx'"})
	_, _ = c.Stream(t.Context(), req, nil)
	sent, _ := json.Marshal(next.last)
	if strings.Contains(string(sent), "ote9Zx") || count != 5 || next.last.Messages[0].Text != first ||
		!json.Valid([]byte(next.last.Messages[1].Calls[0].Arguments)) {
		t.Errorf("%d replaced in %s", count, sent)
	}
	if req.Messages[1].Calls[0] != call {
		t.Error("the caller's request was changed")
	}
}

func FuzzText(f *testing.F) {
	for i, p := range newMaker(5).plants() {
		if i%7 == 0 && len(p.text) < 400 {
			f.Add(p.text)
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		r := must(t, Options{Personal: true})
		r.Settled(text)
		r.Whole(text, len(text)/3, len(text)/2)
		out, _ := r.Text(text)
		if back, err := r.Restore(out, text); !strings.Contains(text, opening) && back != text {
			t.Errorf("%q came back as %q: %v", text, back, err)
		}
	})
}

func TestOnlyAnAnswerThatMayBeASecretIsLearned(t *testing.T) {
	id := newMaker(1).text(hexes, 64)
	for _, c := range []struct {
		arguments, output string
		secret            bool
	}{
		{"cat /run/secrets/db", id, true},
		{"KUBECONFIG=a kubectl get secret a", id, true},
		{"docker run -d -e POSTGRES_PASSWORD=secret postgres", id, false},
		{`curl -H "Authorization: Bearer $TOKEN" a/jobs | jq -r .id`, id, false},
		{"git grep -l token", "internal/oauth2/store.go", false},
		{"*Password*", "PasswordResetV2.tsx", false},
	} {
		r := must(t, Options{})
		if r.LearnAnswer(c.arguments, c.output+"\n"); r.Knows(c.output) != c.secret {
			t.Errorf("%s, from %s: secret is %t", c.output, c.arguments, !c.secret)
		}
	}
}
