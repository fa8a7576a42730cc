package share

import (
	"fmt"
	"time"

	"ambit/internal/config"
	"ambit/internal/fleet/hubapi"
	"ambit/internal/text/hint"
)

// ParseLifetime reads how long a link is to last. For "" it returns 0.
func ParseLifetime(text string) (time.Duration, error) {
	if text == "" {
		return 0, nil
	}
	d, err := config.ParseAge(text)
	if err != nil || d < time.Second || d > hubapi.LongestShareLife {
		err := fmt.Errorf("a link cannot expire after %q", text)
		return 0, hint.Usage(hint.With(err, "Give a time from 1s to 90d, such as 30min, 12h or 7d."))
	}
	return d, nil
}

// When is a link's expiry as people read it.
func When(t time.Time) string { return t.Local().Format("2006-01-02 15:04 MST") }
