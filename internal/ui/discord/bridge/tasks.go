package bridge

import (
	"fmt"
	"time"

	"ambit/internal/text/hint"
	"ambit/internal/ui/discord"
	"ambit/internal/ui/discord/envelope"
	"ambit/internal/ui/discord/state"
)

const (
	maxTasks = 1000
	// maxRuns bounds the unfinished runs of a task that may overlap, which would pile up behind one that is stuck.
	maxRuns = 16
)

// schedule turns a request with a time into a task.
func (b *Bridge) schedule(j *job) error {
	tasks, err := b.db.Tasks()
	if err != nil {
		return err
	}
	when, err := envelope.ParseSchedule(j.request.SendAt)
	if err == nil && len(tasks) >= maxTasks {
		err = fmt.Errorf("there are already %d tasks, which is the limit", maxTasks)
	}
	if err != nil {
		j.refusal = &hint.UsageError{Err: err}
		return b.dispatch(j)
	}
	task := state.Task{Channel: j.Channel, Message: j.Message, Thread: j.Thread, Due: when.Next(time.Now())}
	if when.Repeats() {
		task.Cron, task.Concurrent = j.request.SendAt, j.request.Concurrent
	}
	if !b.offDisk {
		task.Summary = b.title(j.request.Prompt)
	}
	id, err := b.db.AddTask(task, j.Seq)
	if err == nil {
		(&outbox{b: b, to: discord.ID(j.Channel)}).line(fmt.Sprintf("⏰ Task %d is scheduled, next at %s.",
			id, task.Due.Format(time.RFC3339)))
	}
	return err
}

func mayStart(task state.Task, unfinished []state.Job) bool {
	runs := 0
	for _, j := range unfinished {
		if j.Task == task.ID {
			runs++
		}
	}
	return runs == 0 || task.Concurrent && runs < maxRuns
}

// fireTasks queues those that are due. However many times one was missed, it runs once.
func (b *Bridge) fireTasks(now time.Time) error {
	due, err := b.db.TasksDue(now)
	if len(due) == 0 {
		return err
	}
	jobs, err := b.db.Jobs()
	if err != nil {
		return err
	}
	for _, task := range due {
		var next time.Time
		if when, err := envelope.ParseSchedule(task.Cron); err == nil {
			next = when.Next(now)
		}
		run := &state.Job{
			Thread: task.Thread, Channel: task.Channel, Message: task.Message, Envelope: true, Task: task.ID,
			Author: state.Person{ID: string(b.self().ID), Name: fmt.Sprint("task ", task.ID)},
		}
		if !mayStart(task, jobs) {
			b.opts.Say(fmt.Sprintf("task %d is skipped this time, as its last run has not ended", task.ID))
			run = nil
		}
		fired, err := b.db.Fire(task, next, run)
		if err != nil {
			return err
		}
		if fired && run != nil {
			j := &job{Job: *run}
			b.intake.now(func() { b.intake.try(func() error { return b.dispatch(j) }) })
		}
	}
	return nil
}
