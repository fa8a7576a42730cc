package cli

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"ambit/internal/config"
	"ambit/internal/config/keys"
	"ambit/internal/host/files/fspath"
	"ambit/internal/host/files/textfile"
	"ambit/internal/policy"
	"ambit/internal/redact"
	"ambit/internal/redact/configured"
	"ambit/internal/text/hint"
	"ambit/internal/ui/discord"
	"ambit/internal/ui/discord/envelope"
)

// checkSend finds what is wrong with the flags before anything is posted. It returns when a task is first due.
func (c *cli) checkSend(cfg *config.Config, o *sendOptions) (due time.Time, err error) {
	if o.timeout < 0 || o.timeout > 0 && !o.Wait {
		return due, errors.New("--timeout takes a time above zero, and needs --wait")
	}
	if o.Concurrent && o.SendAt == "" {
		return due, errors.New("--allow-concurrency is for a task, and needs --send-at")
	}
	if o.Prompt == "-" && slices.Contains(o.files, "-") {
		return due, hint.With(errors.New("standard input cannot be both the prompt and a file"),
			"Give the prompt with -p.")
	}
	if o.user != "" {
		id, err := config.ParseDiscordID(o.user)
		if err != nil {
			return due, fmt.Errorf("--user: %w", err)
		}
		o.User = discord.ID(id)
	}
	if o.SendAt != "" {
		schedule, err := envelope.ParseSchedule(o.SendAt)
		if err != nil {
			return due, err
		}
		if due = schedule.Next(time.Now()); due.Before(time.Now()) {
			return due, hint.Withf(fmt.Errorf("--send-at %q is in the past", o.SendAt), "It is now %s.",
				time.Now().UTC().Format(time.RFC3339))
		}
	}
	var rules []policy.Rule
	for _, flag := range o.Permissions {
		rule, err := config.ParseRule(flag)
		if err != nil {
			return due, err
		}
		if rule.Action == policy.Allow &&
			!slices.ContainsFunc(rules, func(r policy.Rule) bool { return r.Action != policy.Allow }) {
			c.warn(fmt.Sprintf("--permission %q grants nothing: rules sent through Discord can only narrow the host's",
				flag))
		}
		rules = append(rules, rule)
	}
	site := policy.Site{Home: cfg.Places.Home, Root: cfg.Places.Root}
	sent := policy.New(policy.Spec{Site: site, Layers: []policy.Layer{{Rules: rules}}}, fspath.Real)
	for _, w := range sent.Shadowed(policy.Rule.Urgent) {
		c.warn(w.String())
	}
	return due, nil
}

// composeSend reads the prompt and the files, and takes the secrets out of all that will be posted.
func (c *cli) composeSend(cfg *config.Config, o *sendOptions) (post discord.Post, err error) {
	if o.Prompt == "-" {
		if o.Prompt, err = c.readPiped(); err != nil {
			return post, err
		}
	}
	if o.Prompt = textfile.Normalize(textfile.String([]byte(o.Prompt))); strings.TrimSpace(o.Prompt) == "" {
		return post, hint.With(errors.New("there is no prompt"),
			`Give one, as in: ambit send -c CHANNEL_ID -p "why is the disk full?"`)
	}
	secrets, err := configured.Redactor(cfg, c.getenv)
	if err != nil {
		return post, err
	}
	if token, err := keys.DiscordToken(cfg.Places, c.getenv); err == nil {
		secrets.Add(token)
	}
	values := append([]string{o.Agent, o.Model, o.Session, o.WorktreeName, o.Cwd}, o.Permissions...)
	if slices.ContainsFunc(values, secrets.Holds) {
		return post, hint.With(errors.New("an option holds what looks like a secret, and would not work without it"),
			"In a rule, write * in its place.")
	}
	secrets.Learn(o.Prompt)
	files, count, err := c.readUploads(o.files, secrets)
	if err != nil {
		return post, err
	}
	for _, text := range []*string{&o.Prompt, &o.Name} {
		var n int
		*text, n = secrets.Text(*text)
		count += n
	}
	if count > 0 {
		c.warn(fmt.Sprintf("secrets replaced with placeholders: %d", count))
	}
	return o.Post(files...)
}

func (c *cli) readUploads(names []string, secrets *redact.Redactor) (files []discord.File, redacted int, err error) {
	room := discord.MaxUploadBytes - 2*envelope.MaxPrompt
	for _, name := range names {
		data, err := c.readUpload(name)
		if err != nil {
			return nil, 0, hint.With(fmt.Errorf("cannot attach %s: %w", name, err), "Check the name given to --file.")
		}
		if room -= len(data); len(data) > discord.MaxFileBytes || room < 0 {
			return nil, 0, hint.With(fmt.Errorf("%s is too large: the limit is 10 MiB a file, and 23 MiB in all", name),
				"Cut it down with tail or grep.")
		}
		// Bytes that are not text may still hold some, as a log with a run of zeros does.
		text, _ := io.ReadAll(textfile.NewReader(bytes.NewReader(data)))
		clean, n := secrets.Text(string(text))
		if n > 0 && textfile.Binary(text[:min(len(text), textfile.SniffSize)]) {
			return nil, 0, hint.With(
				fmt.Errorf("%s holds a secret, and is not text from which it could be taken out", name),
				"Attach its text instead.")
		} else if n > 0 {
			data, redacted = []byte(clean), redacted+n
		}
		if name == "-" {
			name = "input.txt"
		}
		name, _ = secrets.Text(filepath.Base(name))
		files = append(files, discord.File{Name: name, Data: data})
	}
	return files, redacted, nil
}

func (c *cli) readUpload(name string) ([]byte, error) {
	from := c.stdin
	if name != "-" {
		f, err := os.Open(name)
		if err != nil {
			return nil, errors.Unwrap(err)
		}
		defer f.Close()
		from = f
	}
	return io.ReadAll(io.LimitReader(from, discord.MaxFileBytes+1))
}
