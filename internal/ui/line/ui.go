package line

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strconv"
	"strings"
	"sync"
	"text/tabwriter"

	"github.com/dustin/go-humanize"

	"ambit/internal/agent"
	"ambit/internal/agent/transcript"
	"ambit/internal/model"
	"ambit/internal/session"
	"ambit/internal/session/question"
	"ambit/internal/text/printable"
)

const replayedLines = 20

// ui shows a session and puts its questions in whole lines.
type ui struct {
	*Terminal
	printer *Printer
	out     io.Writer

	mu       sync.Mutex
	progress string // the last that was shown
}

func newUI(terminal *Terminal, out io.Writer) *ui {
	terminal.Unstyle()
	return &ui{Terminal: terminal, out: out, printer: &Printer{Text: out, Log: out}}
}

func (u *ui) show(e session.Event) {
	switch {
	case e.Agent != nil:
		u.printer.Show(*e.Agent)
	case e.Opened != nil && e.Opened.Recap != nil:
		u.replay(e.Opened.Messages, false)
		u.Say(*e.Opened.Recap)
	case e.Note != nil:
		u.Say(*e.Note)
	case e.Shared != nil:
		u.Say(e.Shared.Note())
	case e.Progress != nil:
		u.showProgress(e.Progress.Label, e.Progress.Done, e.Progress.Total)
	}
}

// ask is a question.Asker.
func (u *ui) ask(ctx context.Context, q question.Question) (question.Answer, error) {
	switch q.Kind {
	case question.Menu, question.Share:
		return u.choose(ctx, q)
	case question.Field:
		return u.fill(ctx, q)
	default:
		return u.Ask(ctx, q)
	}
}

// settle ends what a command left unfinished on the screen.
func (u *ui) settle() {
	u.printer.Close()
	u.mu.Lock()
	defer u.mu.Unlock()
	u.progress = ""
}

// replay shortens the model's words, unless they were missed.
func (u *ui) replay(messages []transcript.Message, missed bool) {
	for _, m := range messages {
		for _, part := range m.Parts {
			switch {
			case part.Call != nil:
				call := *part.Call
				call.Title = cmp.Or(call.Title, call.Input)
				u.printer.Show(agent.Event{What: agent.ToolStarted{Call: call}})
				u.printer.Show(agent.Event{What: agent.PartDone{Part: transcript.Part{Call: &call}}})
			case part.Kind != transcript.Text || part.Synthetic:
			case m.Role == model.User:
				u.Say(session.Note{Text: "you: " + shorten(part.Text)})
			case missed:
				u.Say(session.Note{Text: part.Text})
			default:
				u.Say(session.Note{Text: shorten(part.Text)})
			}
		}
	}
}

func shorten(text string) string {
	lines := strings.SplitN(text, "\n", replayedLines+1)
	if len(lines) > replayedLines {
		lines[replayedLines] = "..."
	}
	return strings.Join(lines, "\n")
}

func (u *ui) Say(n session.Note) {
	u.printer.Close()
	var b strings.Builder
	block := func(text string) {
		if text = strings.TrimRight(text, "\n"); text != "" {
			b.WriteString(text + "\n")
		}
	}
	block(printable.Line(n.Title))
	block(printable.Text(n.Text))
	table := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	for _, row := range n.Rows {
		fmt.Fprintf(table, "  %s\t%s\n", printable.Line(row[0]), printable.Line(row[1]))
	}
	_ = table.Flush()
	block(printable.Exact(n.Diff))
	block(printable.Line(n.Link))
	fmt.Fprint(u.out, b.String())
}

func (u *ui) choose(ctx context.Context, m question.Question) (question.Answer, error) {
	note := session.Note{Title: m.Title}
	for i, item := range m.Options {
		note.Rows = append(note.Rows, [2]string{fmt.Sprintf("%d. %s", i+1, item.Label), item.Detail})
	}
	if m.Careful {
		if err := u.Discard(); err != nil {
			return question.Answer{}, err
		}
	}
	u.Say(note)
	for {
		line, err := u.ReadLine(ctx, "A number, or Enter to go back: ")
		if line = strings.TrimSuffix(strings.TrimSpace(line), "."); err != nil || line == "" {
			return question.Answer{Declined: true}, err
		}
		for i, item := range m.Options {
			if line == strconv.Itoa(i+1) || strings.EqualFold(line, item.Label) {
				return question.Answer{Picked: []int{i}}, nil
			}
		}
	}
}

func (u *ui) fill(ctx context.Context, f question.Question) (question.Answer, error) {
	prompt, read := printable.Line(f.Title), u.ReadLine
	if f.Example != "" {
		prompt += " (such as " + printable.Line(f.Example) + ")"
	}
	if f.Secret {
		read = u.ReadUnseen
	}
	line, err := read(ctx, prompt+": ")
	return question.Answer{Text: line}, err
}

// showProgress prints a line for each tenth of a download.
func (u *ui) showProgress(label string, done, total int64) {
	if total > 0 {
		label = fmt.Sprintf("%s: %d%% of %s", label, min(done, total)*10/total*10, humanize.Bytes(uint64(total)))
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	if label != u.progress {
		u.progress = label
		u.Say(session.Note{Title: label})
	}
}

func (u *ui) showCopy(text string) {
	u.Say(session.Note{
		Title: "This terminal has no clipboard that ambit can reach. Here is the text to select:", Text: text,
	})
}

// keys describes the keys, which /help lists after the commands.
func keys() [][2]string {
	return [][2]string{
		{"Enter", "send; by itself, go on with an unfinished turn"},
		{`\ and Enter`, "new line"},
		{"Ctrl-C", "interrupt, or clear the line; twice, quit"},
		{"Ctrl-D", "quit"},
	}
}

func describe(s session.Status) string {
	where := "on this host"
	if s.OffHost {
		where = "OFF this host"
	}
	text := fmt.Sprintf("%s@%s:%s, model %s (%s), enforcement %s", s.User, s.Host, s.Folder, s.Model, where, s.Level)
	if s.Hosts != "" {
		text = fmt.Sprintf("On %s over SSH, model %s (%s)", s.Hosts, s.Model, where)
	}
	if s.Auto {
		text += ", --auto"
	}
	return text
}

func promptFor(s session.Status) string {
	prompt := cmp.Or(s.Hosts, s.User+"@"+s.Host) + " " + s.Agent
	if s.Window > 0 {
		prompt += fmt.Sprintf(" %d%%", s.Used*100/s.Window)
	}
	if s.Root && s.Hosts == "" {
		prompt = "ROOT " + prompt
	}
	return printable.Line(prompt) + "> "
}
