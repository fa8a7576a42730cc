package session

import (
	"context"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize/english"

	"ambit/internal/agent"
	"ambit/internal/host"
	"ambit/internal/session/conversation"
	"ambit/internal/text"
	"ambit/internal/text/printable"
)

// A Job is a command that goes on in the background, and ends with its conversation.
type Job = host.Job

// Background lists the jobs that live now. It is sent when one has begun or ended.
type Background struct{ Jobs []Job }

func (s *Local) reportJobs() {
	s.reporting.Lock()
	defer s.reporting.Unlock()
	if c := s.conversation(); c != nil {
		s.emit(Event{Background: &Background{Jobs: c.Jobs()}})
	}
}

// closeConversation names the jobs that it ends, whether or not anybody could be asked first.
func (s *Local) closeConversation(c *conversation.Session) {
	jobs := c.Jobs()
	c.Close()
	if len(jobs) == 0 {
		return
	}
	var names []string
	for _, job := range jobs {
		names = append(names, fmt.Sprintf("job %d (%s)", job.ID, jobLine(c, job)))
	}
	notice := agent.Notice{Text: "Ended with the session: " + strings.Join(names, ", ") + ".", Urgent: true}
	s.emit(Event{Agent: &agent.Event{Session: c.Info().ID, What: notice}})
	s.reportJobs()
}

// awaitPackageManagers comes at the end of a script's turn. Its session is about to end, and would take them with it.
func (t *turn) awaitPackageManagers(ctx context.Context) {
	c := t.conversation()
	if c == nil || t.By.Via != Script {
		return
	}
	c.AwaitPackageManagers(ctx, func(program string) {
		notice := agent.Notice{Text: "Waiting for " + program + " to finish. An interrupt would stop it half way."}
		t.emit(Event{Agent: &agent.Event{Session: c.Info().ID, What: notice}})
	})
}

// jobLine redacts before it shortens, because half of a secret could not be recognised later.
func jobLine(c *conversation.Session, job Job) string {
	command, _ := c.Redactor().Text(job.Command)
	return text.Shorten(printable.Line(command), 120, "…")
}

// confirmEndOfJobs asks before a command ends the conversation's jobs. It returns errBackedOut if the person stays,
// and errDetach if they leave the session running.
func (t *turn) confirmEndOfJobs(ctx context.Context) error {
	c := t.conversation()
	if c == nil {
		return nil
	}
	jobs := c.Jobs()
	if len(jobs) == 0 {
		return nil
	}
	note := Note{Tone: Warning, Title: "Still running in the background"}
	for _, job := range jobs {
		note.Rows = append(note.Rows, [2]string{fmt.Sprint("job ", job.ID), jobLine(c, job)})
	}
	t.say(note)
	const stay, end, detach = 0, 1, 2
	choice, err := t.choose(ctx, choices{
		Title: "Leaving this session ends " + english.Plural(len(jobs), "background job", "") + ".", Careful: true,
		Items: []Item{
			stay:   {"Stay", "keep the session and its jobs"},
			end:    {"End", "stop the jobs, and go on"},
			detach: {"Detach", "leave ambit with the session running; ambit -c joins it again"},
		},
	})
	switch {
	case err != nil || choice == end:
		return err
	case choice == detach:
		return errDetach
	}
	return errBackedOut
}

// leave is /quit. A thread's session is not a terminal's to end.
func (t *turn) leave(ctx context.Context, _ string) error {
	if t.opts.Session.Chat != nil {
		return errDetach
	}
	if err := t.confirmEndOfJobs(ctx); err != nil {
		return err
	}
	return errQuit
}
