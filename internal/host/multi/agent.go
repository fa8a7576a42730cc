package multi

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"ambit/internal/host"
	"ambit/internal/host/link"
	"ambit/internal/model"
	"ambit/internal/text"
)

const (
	answerTime     = 3 * time.Second // for a request that does no work
	maxBriefing    = 3000            // bytes from one host
	maxBriefings   = 5000            // bytes from several
	maxEnumerated  = 12              // hosts in the description of each tool
	briefingAdvice = "Each call of bash, read, edit, write, grep, glob and job needs `host`: " +
		"one name, a list, or \"all\". " +
		"Name several in one call to do the same on each. In a result, a line such as [web-1, web-2] names the hosts " +
		"that gave the lines below it. Those begin with \"| \", which is no part of the output."
)

// An Agent is one agent of the conversation at work on the hosts. It implements agent.Host.
type Agent struct {
	group *Group
	local *host.Agent

	mu       sync.Mutex
	about    map[*member]link.About
	current  map[*member]bool // it has been asked for its about, since that could last have changed
	briefing string
	tools    []model.Tool
}

// Agent returns local as it works on the hosts. Local keeps the tools that are the conversation's own.
func (g *Group) Agent(local *host.Agent) *Agent {
	a := &Agent{group: g, local: local, about: map[*member]link.About{}, current: map[*member]bool{}}
	a.summarise()
	return a
}

// Refresh implements agent.Host. It waits for no host that is down.
func (a *Agent) Refresh(ctx context.Context) {
	a.local.Refresh(ctx)
	a.describe(ctx)
}

func (a *Agent) describe(ctx context.Context) {
	a.mu.Lock()
	stale := slices.DeleteFunc(slices.Clone(a.group.members), func(m *member) bool { return a.current[m] || !m.Live() })
	a.mu.Unlock()
	if len(stale) == 0 {
		return
	}
	guest := a.local.AsGuest()
	found := each(stale, func(m *member) *link.About {
		about, err := briefly(ctx, func(ctx context.Context) (link.About, error) { return m.Describe(ctx, guest) })
		if err != nil {
			return nil
		}
		return &about
	})
	a.mu.Lock()
	defer a.mu.Unlock()
	for i, m := range stale {
		if found[i] != nil {
			a.about[m] = *found[i]
		}
		a.current[m] = ctx.Err() == nil
	}
	a.summarise()
}

// briefly does not wait for a host that hangs, as a request of its own would after it was told to stop.
func briefly[T any](ctx context.Context, request func(context.Context) (T, error)) (T, error) {
	return within(ctx, answerTime, func() bool { return false }, request)
}

// within is briefly with another limit, which starts again whenever excused has been true.
func within[T any](
	ctx context.Context, limit time.Duration, excused func() bool, request func(context.Context) (T, error),
) (value T, _ error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var answer T
	ended := make(chan error, 1)
	go func() {
		var err error
		answer, err = request(ctx)
		ended <- err
	}()
	for left := limit; left > 0; left -= time.Second {
		select {
		case err := <-ended:
			return answer, err
		case <-ctx.Done():
			return value, fmt.Errorf("it has not answered: %w", ctx.Err())
		case <-time.After(time.Second):
			if excused() {
				left = limit
			}
		}
	}
	return value, fmt.Errorf("it has not answered in %s", limit)
}

// Briefing tells the model of the hosts. It changes when another has joined.
func (a *Agent) Briefing() string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.briefing
}

// Tools implements agent.Host. It offers each tool that some host does.
func (a *Agent) Tools() []model.Tool {
	own := slices.DeleteFunc(a.local.Tools(), func(t model.Tool) bool { return host.IsMachineTool(t.Name) })
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Concat(a.tools, own)
}

// summarise makes the briefing and the tools from what the hosts have said. It needs the lock.
func (a *Agent) summarise() {
	members := a.group.members
	var offered host.ToolSet
	for _, about := range a.about {
		offered.Names = append(offered.Names, about.Offered.Names...)
		offered.Unconfined = offered.Unconfined || about.Offered.Unconfined
	}
	if len(a.about) == 0 { // A call is how the model learns what is wrong.
		offered.Names = []string{"bash", "read"}
	}
	a.tools = offered.Tools(a.local.AsGuest().Small)
	if len(members) == 1 {
		a.briefing = "Your tools work on the host " + members[0].Host() + ", over SSH. Do not run ssh to reach it.\n" +
			text.Shorten(a.about[members[0]].Briefing, maxBriefing, "…") + "\n\n" + a.about[members[0]].Instructions
		return
	}
	for i, t := range a.tools {
		a.tools[i].Schema = withHostParameter(t.Schema, namesOf(members))
	}
	a.briefing = strings.TrimSpace(a.briefSeveral()) + a.instructSeveral()
}

// instructSeveral shows equal instructions once, under their hosts.
func (a *Agent) instructSeveral() string {
	var texts []lot[string]
	for _, m := range a.group.members {
		if own := a.about[m].Instructions; own != "" {
			texts = addTo(texts, own, m.Host())
		}
	}
	if len(texts) == 0 {
		return ""
	}
	return "\n\nThese hosts keep instructions. Follow each only on the hosts that are named above it.\n" +
		a.group.sections(texts, link.MaxInstructions)
}

// briefSeveral says each sentence once, under the hosts of which it is true. The most common come first.
func (a *Agent) briefSeveral() string {
	members := a.group.members
	var sentences []lot[string]
	var silent []string
	for _, m := range members {
		about, described := a.about[m]
		if !described {
			silent = append(silent, m.Host())
		}
		lines := strings.Split(text.Head(about.Briefing, maxBriefing), "\n")
		if rest, ok := strings.CutPrefix(lines[0], "Host: "); ok { // Its own name would make each host differ.
			_, rest, _ = strings.Cut(rest, ", ")
			facts, date, _ := strings.Cut(rest, " Date: ")
			lines = slices.Concat([]string{"System: " + facts, "Date: " + date}, lines[1:])
		}
		for i, line := range lines {
			if line != "" && !slices.Contains(lines[:i], line) {
				sentences = addTo(sentences, line, m.Host())
			}
		}
	}
	slices.SortStableFunc(sentences, func(x, y lot[string]) int { return len(y.hosts) - len(x.hosts) })
	var headings []lot[string] // Here the "hosts" of a heading are its sentences.
	for _, s := range sentences {
		heading := s.names()
		if len(s.hosts) == len(members) {
			heading = "all"
		}
		headings = addTo(headings, heading, s.value)
	}
	var b strings.Builder
	fmt.Fprintf(&b, "Your tools work on these hosts, over SSH: %s. Do not run ssh to reach them.\n%s\n",
		strings.Join(namesOf(members), ", "), briefingAdvice)
	if len(silent) > 0 {
		fmt.Fprintf(&b, "Not reached yet: %s. A call tries again.\n", strings.Join(silent, ", "))
	}
	limit := b.Len() + maxBriefings
	for _, h := range headings {
		section := "[" + h.value + "]\n" + quoted(strings.Join(h.hosts, "\n"))
		if b.Len()+len(section) > limit {
			return b.String() + "The hosts differ in more ways, which are left out here."
		}
		b.WriteString(section)
	}
	return b.String()
}

// withHostParameter puts the parameter first, as models write arguments in the order of the schema.
// Its type is a plain string, because some servers take no choice of types.
func withHostParameter(schema json.RawMessage, names []string) json.RawMessage {
	about := `The host to work on, several with commas between them, or "all"`
	if len(names) <= maxEnumerated {
		about += ". The hosts are " + strings.Join(names, ", ")
	}
	description, _ := json.Marshal(about) // A string always encodes.
	var compact bytes.Buffer
	_ = json.Compact(&compact, schema) // It is this binary's own.
	s := strings.Replace(compact.String(), `"properties":{`,
		`"properties":{"host":{"type":"string","description":`+string(description)+`},`, 1)
	if at := strings.LastIndex(s, `"required":[`); at >= 0 {
		at += len(`"required":[`)
		return json.RawMessage(s[:at] + `"host",` + s[at:])
	}
	return json.RawMessage(strings.TrimSuffix(s, "}") + `,"required":["host"]}`)
}

// A Standing is what holds on one host.
type Standing struct {
	Client *link.Client
	Rules  []link.Rule
	Grants []link.Grant
	Err    error // why they are not known
}

// Standings lists the hosts' rules and Always answers.
func (a *Agent) Standings(ctx context.Context) []Standing {
	guest := a.local.AsGuest()
	return each(a.group.members, func(m *member) Standing {
		s, err := briefly(ctx, func(ctx context.Context) (s Standing, err error) {
			if s.Rules, err = m.Rules(ctx, guest); err == nil {
				s.Grants, err = m.Grants(ctx)
			}
			return s, err
		})
		s.Client, s.Err = m.Client, err
		return s
	})
}
