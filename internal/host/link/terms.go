package link

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"time"

	"ambit/internal/config"
	"ambit/internal/egress"
	"ambit/internal/host"
	"ambit/internal/model"
	"ambit/internal/policy/perimeter"
	"ambit/internal/text/hint"
)

// Terms tell a host who asks for its output, and where that output will go. They hold no key.
type Terms struct {
	Operator     string // such as "ann@laptop"
	Conversation string // the session's id
	// Origins are the sessions that it is a fork of, oldest first. It shares what they had saved for undo.
	Origins []string `json:",omitzero"`
	// Models are all that may see the output: the session's own first, and then those of its subagents.
	Models     []Model
	Transcript Transcript
	Auto       bool
	Attended   bool // a person can answer. The client sets it.
	HasPeers   bool `json:",omitzero"` // see Peer. The client sets it.
}

// A Model is one that a conversation uses.
type Model struct {
	Name     string // "provider/model"
	Endpoint string // as in provider.Model
	OffHost  bool   // what it is sent leaves the operator's machine
	Window   int
	Routing  *model.Routing `json:",omitempty"`
}

// A Transcript says how a conversation is kept, and what else carries it.
type Transcript struct {
	Ephemeral  bool
	Recipients []string
	Retention  time.Duration // 0 is for ever
	Shared     bool          // it has a share, or will get one
	Carriers   []string      // the URLs of the hubs that get its audit records or its share, and of its chat
}

// Stored describes a transcript that is kept as cfg says, and that has no share or chat.
func Stored(cfg *config.Config) Transcript {
	s := cfg.Storage
	t := Transcript{Ephemeral: s.Ephemeral.On, Recipients: s.Recipients, Retention: time.Duration(s.Retention)}
	if cfg.Hub != nil { // The audit log goes there, with the hosts' commands and diffs.
		t.Carriers = []string{cfg.Hub.URL}
	}
	return t
}

// A RefusedError says that a host's settings forbid the model or the transcript of a conversation.
type RefusedError struct{ Err error }

func (e *RefusedError) Error() string { return e.Err.Error() }
func (e *RefusedError) Unwrap() error { return e.Err }

func isRefusal(err error) bool { return errors.As(err, new(*RefusedError)) }

// admit returns a *RefusedError unless m's settings allow t for an operator at the address from.
// With no models, t is that of a program about which nothing is known.
func admit(ctx context.Context, m *host.Machine, t Terms, from string) error {
	cfg := m.Config()
	checks := []func() error{func() error { return admitUnknown(cfg) }}
	if len(t.Models) > 0 {
		checks = []func() error{
			func() error { return admitStorage(cfg, t.Transcript) },
			func() error { return admitModels(cfg, t.Models) },
			func() error { return admitPlaces(ctx, m.Dialer, t, from) },
		}
	}
	for _, check := range checks {
		if err := check(); err != nil {
			return &RefusedError{err}
		}
	}
	return nil
}

func admitUnknown(cfg *config.Config) error {
	var setting string
	switch s := cfg.Storage; {
	case bounded(cfg.Perimeter):
		setting = "the perimeter at " + cfg.Perimeter[0].Source()
	case cfg.LimitsModels():
		setting = "its limits on providers and models"
	case s.Ephemeral.On || s.Ephemeral.Forbidden.File != "":
		setting = "storage.ephemeral"
	case len(s.Recipients) > 0:
		setting = "storage.recipients"
	case s.Retention > 0:
		setting = "storage.retention"
	default:
		return nil
	}
	return hint.With(
		fmt.Errorf("nobody can tell where another program sends or keeps its output, so %s may not hold", setting),
		"Nothing was served. Run ambit on this host, or reach it with `ambit --host`, which names its model.")
}

// bounded reports whether some place is outside p.
func bounded(p perimeter.Perimeter) bool {
	everywhere := func(e perimeter.Entry) bool { return e.Kind == perimeter.Anywhere && e.Port == 0 }
	return slices.ContainsFunc(p, func(l perimeter.List) bool { return !slices.ContainsFunc(l.Entries, everywhere) })
}

// admitStorage wants the transcript kept at least as carefully as one on this host would be.
func admitStorage(cfg *config.Config, t Transcript) error {
	s := cfg.Storage
	missing := slices.DeleteFunc(slices.Clone(s.Recipients), func(key string) bool {
		return slices.ContainsFunc(t.Recipients, func(other string) bool { return sameKey(key, other) })
	})
	switch retention := time.Duration(s.Retention); {
	case t.Shared && cfg.Share == "disabled":
		return hint.With(errors.New("it forbids sharing, and this conversation is shared"),
			"Use a session that is not shared.")
	case t.Ephemeral && s.Ephemeral.Forbidden.File != "":
		return hint.With(fmt.Errorf("it forbids ephemeral sessions (%s)", s.Ephemeral.Forbidden),
			"Leave out --ephemeral.")
	case t.Ephemeral:
		return nil
	case s.Ephemeral.On:
		return hint.With(errors.New("its sessions are ephemeral, and this conversation is saved"), "Add --ephemeral.")
	case len(missing) > 0:
		return hint.Withf(errors.New("its sessions are encrypted to keys that this conversation is not"),
			"Add --ephemeral, or add to your storage.recipients: %s", strings.Join(missing, ", "))
	case retention > 0 && (t.Retention <= 0 || t.Retention > retention):
		return hint.Withf(errors.New("its sessions are removed sooner than this conversation would be"),
			"Add --ephemeral, or set your storage.retention to %.0fh or less.",
			max(retention.Truncate(time.Hour).Hours(), 1))
	}
	return nil
}

// sameKey ignores the comment of an SSH key.
func sameKey(a, b string) bool {
	first, second := strings.Fields(a), strings.Fields(b)
	return slices.Equal(first[:min(len(first), 2)], second[:min(len(second), 2)])
}

func admitModels(cfg *config.Config, models []Model) error {
	for _, m := range models {
		provider, name, _ := strings.Cut(m.Name, "/")
		if err := cfg.ModelAllowed(provider, name); err != nil {
			return err
		}
		wanted, err := cfg.Routing(provider, name)
		if err != nil {
			return err
		}
		if source, _ := cfg.RoutingSource(provider); wanted != nil && !reflect.DeepEqual(wanted, m.Routing) {
			return hint.With(fmt.Errorf("it sets another routing for %s (%s)", m.Name, source),
				"Give the model the same routing in your own config.")
		}
	}
	return nil
}

// admitPlaces holds to the perimeter each place that gets the host's output.
func admitPlaces(ctx context.Context, d *egress.Dialer, t Terms, from string) error {
	if !bounded(d.Perimeter()) {
		return nil
	}
	operator, err := netip.ParseAddr(from)
	if err != nil {
		return hint.With(errors.New("it has a perimeter, and cannot tell the address of your machine"),
			"Have sshd start ambit with SSH_CONNECTION set.")
	}
	if err := d.AdmitForwarded(ctx, egress.Target{IP: operator.Unmap().WithZone("")}); err != nil {
		return fmt.Errorf("the transcript is kept on your machine: %w", err)
	}
	for _, m := range t.Models {
		if !m.OffHost {
			continue
		}
		// A server on the operator's machine may pass requests on, and must then say where to.
		targets := targetsBeyond(strings.Split(m.Endpoint, ", by way of "))
		if len(targets) == 0 {
			targets = []egress.Target{{}}
		}
		if err := admitAll(ctx, d, targets); err != nil {
			return fmt.Errorf("the model %s cannot be used: %w", m.Name, err)
		}
	}
	if err := admitAll(ctx, d, targetsBeyond(t.Transcript.Carriers)); err != nil {
		return fmt.Errorf("a hub or a chat carries this conversation: %w", err)
	}
	return nil
}

// admitTool holds to the perimeter a place to which a tool on the operator's machine would send the model's words.
func admitTool(ctx context.Context, d *egress.Dialer, origin string) error {
	switch bounds := d.Perimeter(); {
	case !bounded(bounds):
		return nil
	case origin == "":
		return hint.With(fmt.Errorf("a local MCP server cannot be held to the perimeter at %s", bounds[0].Source()),
			"Use it in a session that does not have this host.")
	}
	return admitAll(ctx, d, targetsBeyond([]string{origin}))
}

func admitAll(ctx context.Context, d *egress.Dialer, targets []egress.Target) error {
	for _, t := range targets {
		if err := d.AdmitForwarded(ctx, t); err != nil {
			return err
		}
	}
	return nil
}

// targetsBeyond reads URLs, or hosts with ports, and leaves out the operator's loopback.
// What cannot be read gives a zero target, which no perimeter admits.
func targetsBeyond(addresses []string) (targets []egress.Target) {
	for _, address := range addresses {
		t, _ := egress.ParseTarget(address)
		if u, err := url.Parse(address); err == nil && u.Host != "" {
			t, _ = egress.TargetOf(u)
		}
		if t.Name != "localhost" && !t.IP.IsLoopback() {
			targets = append(targets, t)
		}
	}
	return targets
}
