package bridge

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"ambit/internal/agent"
	"ambit/internal/agent/transcript"
	"ambit/internal/config"
	"ambit/internal/session"
	"ambit/internal/text"
	"ambit/internal/text/printable"
	"ambit/internal/ui/discord"
)

// The verbosities.
const (
	allTools       = "all"
	essentialTools = "essential"
	textOnly       = "text"
)

const (
	streamEvery = time.Second
	typingEvery = 8 * time.Second
	maxTyping   = 20 // With more sessions at work, typing is not shown, as answers need all of the rate limit.
	maxTitle    = 300
	urgentWait  = 10 * time.Second // for Discord to take a notice, so that an outage does not hold the turn
)

// A view turns a session's events into posts.
type view struct {
	t *thread

	mu     sync.Mutex
	reply  strings.Builder // the text of this step so far
	posted int             // how much of it is out
	due    *time.Timer     // for the next flush
	typing time.Time
	told   []string // notices, which a session repeats each time it is loaded
}

func (v *view) notice(n agent.Notice) {
	if !n.Urgent && slices.Contains(v.told, n.Text) {
		return
	}
	v.told = append(v.told[max(len(v.told)-16, 0):], n.Text)
	text := v.t.plain(n.Text, discord.MaxContent/2)
	if !n.Urgent {
		v.t.out.line("-# " + text)
		return
	}
	select {
	case <-v.t.out.add(discord.Post{Content: text, Flags: quiet}, false).done:
	case <-time.After(urgentWait):
	}
}

func (v *view) show(e agent.Event) {
	v.mu.Lock()
	defer v.mu.Unlock()
	switch what := e.What.(type) {
	case agent.Notice:
		v.notice(what)
	case agent.Prompted:
		v.learn(what.Message.Parts...)
	case agent.StepStarted:
		v.restart()
		v.showTyping()
	case agent.Streamed:
		if what.Retry != nil || what.WasReasoning && e.Depth == 0 {
			v.restart()
		} else if e.Depth == 0 {
			v.stream(what.Text)
		}
		v.showTyping()
	case agent.ToolStarted:
		if v.shows(what.Call.Tool, e.Depth) {
			v.t.out.line("┣ " + v.title(what.Call))
		}
	case agent.PartDone:
		v.learn(what.Part)
		if what.Part.Kind == transcript.Tool {
			v.result(*what.Part.Call, e.Depth)
		} else if what.Part.Kind == transcript.Text && e.Depth == 0 {
			v.t.say(strings.TrimPrefix(strings.TrimSpace(what.Part.Text),
				strings.TrimSpace(v.reply.String()[:v.posted])))
			v.restart()
		}
	}
}

// learn shows the redactor what is not posted too. A model on this host gets it unredacted, and may repeat a secret
// without what marked it as one.
func (v *view) learn(parts ...transcript.Part) {
	for _, part := range parts {
		v.t.secrets().Learn(part.Text)
		if part.Call != nil {
			v.t.secrets().LearnJSON(part.Call.Input)
			v.t.secrets().Learn(part.Call.Output)
		}
	}
}

func (v *view) restart() {
	v.reply.Reset()
	if v.due != nil {
		v.due.Stop()
	}
	v.posted, v.due = 0, nil
}

func (v *view) showTyping() {
	if b := v.t.b; time.Since(v.typing) > typingEvery && len(b.slots) <= maxTyping {
		v.typing = time.Now()
		b.posting.Go(func() { _ = b.api.Typing(b.ctx, v.t.id) }) // This is only a hint, so a failure does not matter.
	}
}

func (v *view) stream(text string) {
	v.reply.WriteString(text)
	if v.due == nil {
		v.due = time.AfterFunc(streamEvery, v.flush)
	}
}

// flush posts the finished paragraphs of a reply that is still being streamed.
func (v *view) flush() {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.due = nil
	rest := v.reply.String()[v.posted:]
	safe := v.t.secrets().Settled(rest)
	if _, n := v.t.secrets().Whole(rest, 0, paragraphs(rest[:safe])); n > 0 {
		v.t.say(rest[:n])
		v.posted += n
	}
}

// paragraphs is the length of reply up to its last blank line that is in no code block.
func paragraphs(reply string) (n int) {
	var fence text.Fence
	at := 0
	for line := range strings.Lines(reply) {
		at += len(line)
		if fence.Next(line) == text.Prose && line == "\n" {
			n = at
		}
	}
	return n
}

func (v *view) shows(tool string, depth int) bool {
	switch v.t.verbosity() {
	case allTools:
		return true
	case textOnly:
		return false
	}
	return depth == 0 && !slices.Contains([]string{"read", "grep", "glob", "todowrite", "question", "plan_exit"}, tool)
}

func (v *view) title(c transcript.Call) string {
	return strings.TrimSpace("**" + v.t.plain(c.Tool, maxTitle) + "** " + v.t.plain(c.Title, maxTitle))
}

func (v *view) result(c transcript.Call, depth int) {
	t := v.t
	if !v.shows(c.Tool, depth) && (!c.Display.Refused || t.verbosity() == textOnly) {
		return
	}
	switch {
	case c.Status == transcript.Failed:
		t.out.line("⨯ " + v.title(c) + ": " + t.plain(strings.ReplaceAll(c.Output, "\n", " "), 2*maxTitle))
	case c.Display.Diff != "":
		t.block(v.title(c), "diff", "change.diff", c.Display.Diff)
	case c.Tool == "bash" && t.verbosity() == allTools:
		t.block(v.title(c), "", "output.txt", c.Output)
	}
	for line := range strings.Lines(c.Display.Changes) {
		t.out.line(t.plain(strings.TrimSpace(line), 2*maxTitle))
	}
	for _, stopped := range c.Display.Stopped {
		t.out.line("⨯ " + t.plain(stopped, maxTitle))
	}
}

// plain turns text of any origin into one redacted line, with its markup escaped.
func (t *thread) plain(text string, limit int) string {
	return discord.Escape(discord.Clip(printable.Line(t.redact(text)), limit))
}

// say posts the model's Markdown.
func (t *thread) say(text string) {
	if text = strings.Trim(text, "\n"); strings.TrimSpace(text) != "" {
		t.out.prose(printable.Text(t.redact(text)))
	}
}

func (t *thread) block(heading, language, name, text string) {
	t.out.block(heading, language, name, strings.TrimRight(printable.Text(t.redact(text)), "\n"))
}

// footer ends a turn: project, branch, duration, context used, agent and model.
func (t *thread) footer(places config.Places, s session.Status, took time.Duration) string {
	facts := []string{
		filepath.Base(places.Root), branch(places), max(took.Round(time.Second), time.Second).String(), usage(s),
		s.Agent, s.Model,
	}
	facts = slices.DeleteFunc(facts, func(f string) bool { return f == "" })
	return "-# " + t.plain(strings.Join(facts, " · "), maxTitle)
}

func usage(s session.Status) string {
	if s.Window > 0 {
		return fmt.Sprintf("%d%% of context", s.Used*100/s.Window)
	}
	return fmt.Sprintf("%d tokens", s.Used)
}

// branch is the one that is checked out, or "" outside git.
func branch(places config.Places) string {
	if len(places.GitDirs) == 0 {
		return ""
	}
	name := places.GitDirs[0] + "/HEAD"
	if info, err := os.Lstat(name); err != nil || !info.Mode().IsRegular() || info.Size() > 1<<10 {
		return ""
	}
	head, _ := os.ReadFile(name)
	_, ref, _ := strings.Cut(strings.TrimSpace(string(head)), "ref: refs/heads/")
	return cmp.Or(ref, "detached")
}
