package tool

import (
	"fmt"
	"strings"

	"ambit/internal/host/files/safefile"
	"ambit/internal/host/files/textfile"
	"ambit/internal/redact"
)

// A result is stored as it is, and may go to a model off this host at any later time. Redaction must still work then.
// So no tool cuts through a secret, and a tool marks a secret if it leaves out the text that identifies it.

const (
	lookAround = 8 << 10 // bytes beyond a cut that may belong to a secret
	lookBehind = 100     // lines above a page
)

// secrets is the session's redactor.
func (w *Workspace) secrets() *redact.Redactor {
	w.defaultSecrets.Do(func() {
		if w.Secrets == nil {
			w.Secrets, _ = redact.New(redact.Options{}) // only a pattern can be wrong
		}
	})
	return w.Secrets
}

// restore puts the values that old holds in place of their placeholders.
func (w *Workspace) restore(s string, old safefile.Content) (string, error) {
	if redact.Placeholder(s) == "" {
		return s, nil
	}
	text := ""
	if file, err := textfile.Parse(old.Data); err == nil {
		text = file.Text
	}
	return w.secrets().Restore(s, text)
}

// refusePlaceholder keeps a command from writing a placeholder where a secret belongs.
func refusePlaceholder(command string) error {
	if p := redact.Placeholder(command); p != "" {
		return fmt.Errorf("the command was not run: %s is a placeholder, "+
			"which is never turned back into its value in a command. "+
			"Let the command read the secret from its file, or change that file with edit", p)
	}
	return nil
}

// withhold removes and returns the end of a command's output if that may be the start of a secret. It belongs in the
// next Output, so that the secret is not cut in two.
func (o *Output) withhold() []byte {
	o.mu.Lock()
	defer o.mu.Unlock()
	text := o.recent()
	held := min(len(text)-o.secrets.Settled(text), len(o.tail))
	if held > lookAround {
		return nil
	}
	rest := o.tail[len(o.tail)-held:]
	o.tail, o.size = o.tail[:len(o.tail)-held], o.size-int64(held)
	o.head = o.head[:min(int64(len(o.head)), o.size)]
	o.lines -= int64(strings.Count(string(rest), "\n"))
	return rest
}

// recent is the end of all that has been written, to this Output and those before it.
func (o *Output) recent() string {
	text := string(o.tail)
	if int64(len(text)) == o.size {
		text = o.before + text
	}
	return text[max(0, len(text)-2*lookAround):]
}
