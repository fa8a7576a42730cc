package redact

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"regexp"
	"sort"
	"strings"
	"sync"
)

const (
	opening   = "[REDACTED:"
	tagLength = 8

	// Note tells a model what placeholders are.
	Note = "Text such as [REDACTED:kind:hash] stands for a secret that stays on this host: " +
		"copy it unchanged when you edit or write the file that holds it, and the real value is kept; " +
		"it works nowhere else, so let commands read secrets from their files."
)

var placeholderForm = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\[REDACTED:[a-z-]{1,20}:[0-9a-f]{8}\]`)
})

func (r *Redactor) tag(value string) string {
	mac := hmac.New(sha256.New, r.key())
	mac.Write([]byte(value))
	return hex.EncodeToString(mac.Sum(nil)[:tagLength/2])
}

func (r *Redactor) placeholder(kind, value string) string {
	return opening + kind + ":" + r.tag(value) + "]"
}

// Placeholder returns the first placeholder in s, or "".
func Placeholder(s string) string {
	if !strings.Contains(s, opening) {
		return ""
	}
	return placeholderForm().FindString(s)
}

// outsidePlaceholders drops the spans that are a placeholder, or were recognised by a part of one.
func outsidePlaceholders(s string, spans []span) []span {
	if len(spans) == 0 || !strings.Contains(s, opening) {
		return spans
	}
	places := placeholderForm().FindAllStringIndex(s, -1)
	kept := spans[:0]
	for _, p := range spans {
		i := sort.Search(len(places), func(i int) bool { return places[i][1] > p.start })
		if i == len(places) || p.start < places[i][0] || p.start == places[i][0] && p.end > places[i][1] ||
			p.lead >= p.start && p.end > places[i][1] {
			kept = append(kept, p)
		}
	}
	return kept
}

// Restore turns the placeholders in s back into the values that file holds.
// One that stands for nothing there is an error, unless file has that very text.
func (r *Redactor) Restore(s, file string) (string, error) {
	if Placeholder(s) == "" {
		return s, nil
	}
	detected := r.detect(file).spans
	values, ambiguous := map[string]string{}, map[string]bool{}
	for _, spans := range [][]span{detected, r.memory().find(file), r.complete(file, detected)} {
		for _, p := range spans {
			value := file[p.start:p.end]
			tag := r.tag(value)
			ambiguous[tag] = ambiguous[tag] || values[tag] != "" && values[tag] != value
			values[tag] = value
		}
	}
	literal := map[string]bool{}
	for _, p := range placeholderForm().FindAllString(file, -1) {
		literal[p] = true
	}
	var err error
	s = placeholderForm().ReplaceAllStringFunc(s, func(p string) string {
		switch tag := p[len(p)-1-tagLength : len(p)-1]; {
		case ambiguous[tag]:
			err = fmt.Errorf("%s stands for two values in this file. Edit around it", p)
		case values[tag] != "":
			return values[tag]
		case !literal[p]:
			err = fmt.Errorf("%s stands for a secret that this file does not hold, "+
				"and a secret is never copied to another place. Nothing was written. "+
				"Leave it out, and ask the user to fill it in", p)
		}
		return p
	})
	if err != nil {
		return "", err
	}
	return s, nil
}
