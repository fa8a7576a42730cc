package session

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"ambit/internal/host/link"
	"ambit/internal/host/multi"
	"ambit/internal/text/hint"
)

// joinHosts connects as a terminal opens. A resumed session stays open if that fails, as it can still be read.
func (t *turn) joinHosts(ctx context.Context) error {
	c := t.conversation()
	if len(c.Info().Hosts) == 0 {
		return nil
	}
	t.emit(Event{Progress: &Progress{Label: "Connecting to " + multi.Few(c.Info().Hosts)}})
	err := c.JoinHosts(ctx)
	if err != nil && c.Stored() {
		t.say(Note{Tone: Warning, Title: err.Error(), Text: hint.Of(err)})
		return nil
	}
	return err
}

func unansweredOn(host string) error {
	return &Error{
		Kind: Unanswered, Text: "a call on " + host + " needed approval, and nobody was there to give it.",
		Hint: "Run on a terminal, pass --auto, or add a rule to the config on that host. " +
			"--permission only narrows there.",
	}
}

// hostPermissions is /permissions for a session with hosts. It reports whether this machine's part is to follow.
func (t *turn) hostPermissions(ctx context.Context) (more bool, _ error) {
	c := t.conversation()
	menu := choices{Title: "Grants: pick one to revoke"}
	var revoke []func() error
	standings := c.Standings(ctx)
	t.listHostRules(standings)
	for _, s := range standings {
		name := s.Client.Host()
		for _, g := range s.Grants {
			menu.Items = append(menu.Items, Item{link.Stamp(name) + g.Text, "for this connection"})
			revoke = append(revoke, func() error { return s.Client.Revoke(ctx, t.author(), g) })
		}
	}
	local := len(c.Grants()) > 0
	if len(revoke) == 0 {
		if !local {
			t.say(Note{Text: "There are no grants. An Always answer makes one."})
		}
		return local, nil
	}
	if local {
		menu.Items = append(menu.Items, Item{"On this machine", "the grants for fetching pages and the like"})
	}
	choice, err := t.choose(ctx, menu)
	if err != nil || choice == len(revoke) {
		return err == nil, err
	}
	label := menu.Items[choice].Label
	action, err := t.choose(ctx, choices{
		Title: label, Careful: true, Items: []Item{{"Keep", "change nothing"}, {"Revoke", "ask again from now on"}},
	})
	if err != nil || action == 0 {
		return false, err
	}
	if err := revoke[choice](); err != nil {
		return false, fmt.Errorf("revoking it: %w", err)
	}
	t.say(Note{Tone: Good, Text: "Revoked: " + label})
	return false, nil
}

// listHostRules shows equal lists once.
func (t *turn) listHostRules(standings []multi.Standing) {
	for len(standings) > 0 {
		first := standings[0]
		var names []string
		standings = slices.DeleteFunc(slices.Clone(standings), func(s multi.Standing) bool {
			same := s.Client == first.Client || s.Err == nil && first.Err == nil && slices.Equal(s.Rules, first.Rules)
			if same {
				names = append(names, s.Client.Host())
			}
			return same
		})
		on := strings.Join(names, ", ")
		note := Note{Title: "Rules on " + on + ", of which the last match wins"}
		for _, r := range first.Rules {
			if r.Limit {
				r.Source += ", a limit that nothing lifts"
			}
			note.Rows = append(note.Rows, [2]string{r.Text, r.Source})
		}
		if first.Err != nil {
			note = Note{Tone: Warning, Title: "The rules on " + on + " are not known", Text: first.Err.Error()}
		} else if len(note.Rows) == 0 {
			note = Note{Text: link.Stamp(on) + "only the built-in defaults apply."}
		}
		t.say(note)
	}
}
