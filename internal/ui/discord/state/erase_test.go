package state

import (
	"errors"
	"testing"
	"time"
)

func TestEraseBeforeSparesOnlyWhatIsInUse(t *testing.T) {
	const early, late = "1000000000000000000", "1400000000000000000" // ids of 2022 and 2025
	for name, c := range map[string]struct {
		written string
		stored  []string
		task    Task
		kept    bool
	}{
		"no session is stored":      {written: early},
		"another session is stored": {written: early, stored: []string{"ses_b"}},
		"its session is stored":     {written: early, stored: []string{"ses_a"}, kept: true},
		"it was written in since":   {written: late, kept: true},
		"it has a task":             {written: early, task: Task{Channel: early}, kept: true},
	} {
		t.Run(name, func(t *testing.T) {
			d, err := Open(t.TempDir())
			if err != nil {
				t.Fatal(err)
			}
			defer d.Close()
			_, err = d.AddTask(c.task, 0)
			if err := errors.Join(err, d.AddThread(Thread{ID: early, Session: "ses_a"}, c.written),
				d.EraseBefore(time.Date(2024, 1, 1, 0, 0, 0, 0, time.UTC), c.stored)); err != nil {
				t.Fatal(err)
			}
			if _, kept, err := d.Thread(early); kept != c.kept || err != nil {
				t.Errorf("kept is %t: %v", kept, err)
			}
		})
	}
}
