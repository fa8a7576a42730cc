package envelope

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/robfig/cron/v3"

	"ambit/internal/text/hint"
)

// A Schedule is one moment, or a cron expression.
type Schedule struct {
	at   time.Time
	cron cron.Schedule
}

// ParseSchedule reads --send-at: an ISO time with its zone, or five cron fields, which are in UTC unless
// CRON_TZ=ZONE leads.
func ParseSchedule(text string) (Schedule, error) {
	s, err := parseSchedule(strings.Join(strings.Fields(text), " "))
	if err != nil {
		return s, hint.With(fmt.Errorf("--send-at %.100q: %w", text, err),
			"Give a time such as 2030-01-31T09:00:00Z, or a cron expression such as '0 9 * * 1-5'.")
	}
	return s, nil
}

func parseSchedule(text string) (Schedule, error) {
	iso := strings.ToUpper(strings.Replace(strings.Replace(text, " UTC", "Z", 1), " ", "T", 1))
	for _, clock := range []string{"T15:04:05", "T15:04", ""} {
		for _, zone := range []string{"Z07:00", "Z0700"} {
			if at, err := time.Parse(time.DateOnly+clock+zone, iso); err == nil {
				return Schedule{at: at.UTC()}, nil
			}
		}
		if _, err := time.Parse(time.DateOnly+clock, iso); err == nil {
			return Schedule{}, errors.New("it needs a time of day and a zone; Z stands for UTC")
		}
	}
	if !strings.Contains(text, " ") && !strings.HasPrefix(text, "@") { // cron would panic on a zone alone
		return Schedule{}, errors.New("it is neither a valid time nor a cron expression")
	}
	if !strings.HasPrefix(text, "TZ=") && !strings.HasPrefix(text, "CRON_TZ=") {
		text = "CRON_TZ=UTC " + text
	}
	parsed, err := cron.ParseStandard(text)
	if err != nil {
		return Schedule{}, fmt.Errorf("it is neither a valid time nor a cron expression (%w)", err)
	}
	if every, ok := parsed.(cron.ConstantDelaySchedule); ok && every.Delay < time.Minute {
		return Schedule{}, errors.New("a task repeats once a minute at most")
	}
	if parsed.Next(time.Now()).IsZero() {
		return Schedule{}, errors.New("that day never comes")
	}
	return Schedule{cron: parsed}, nil
}

// Repeats reports whether s is a cron expression.
func (s Schedule) Repeats() bool { return s.cron != nil }

// Next is a cron expression's first moment after the given one, or else the one moment, even if that has passed.
func (s Schedule) Next(after time.Time) time.Time {
	if s.cron != nil {
		return s.cron.Next(after).UTC()
	}
	return s.at
}
