package config

import (
	"reflect"
	"slices"
	"strings"
	"time"

	"ambit/internal/policy"
)

// A document is what config files may hold. To add a key, add a tagged field to Config:
//
//	key:"a,b"       the names, in both dialects
//	ignore:"a,b"    keys that load with a notice and do nothing
//	trust:"own"     the field's type decides what an untrusted project may set
//
// Any other field needs trust; a plain struct is judged field by field. A type
// that implements reader has its own way of merging. The JSON Schema is generated from these types; a reader
// that accepts more than its Go type shows says so with a shape method.
// A top-level key needs a line in descriptions.txt.
type document struct {
	Config

	Tools        toolRules              `key:"tools" trust:"own"`
	Rules        rules                  `key:"permission,permissions" trust:"own"`
	Policies     policies               `key:"policies" trust:"own"`
	Experimental experimental           `key:"experimental"`
	Enabled      providerLists          `key:"enabled_providers" trust:"own"`
	Disabled     providerLists          `key:"disabled_providers" trust:"own"`
	MainModel    modelName              `key:"model"`
	LesserModel  modelName              `key:"small_model"`
	FirstAgent   located                `key:"default_agent"`
	Sharing      share                  `key:"share" trust:"own"`
	Unsaved      Ephemeral              `key:"ephemeral" trust:"own"`
	Perimeters   perimeters             `key:"perimeter" trust:"own"`
	Patterns     instructionPatterns    `key:"instructions"`
	ProviderMap  providerSpecs          `key:"provider,providers" trust:"own"`
	Depth        subagentDepth          `key:"subagent_depth" trust:"own"`
	AgentMap     map[string]agentSpec   `key:"agent,agents,mode" trust:"own"`
	Servers      mcpServers             `key:"mcp" trust:"own"`
	CommandMap   map[string]commandSpec `key:"command,commands"`
	SkillPaths   skillPaths             `key:"skills" trust:"own"`

	_ struct{} `ignore:"plugin,plugins,lsp,formatter,theme,tui,keybinds,layout,autoupdate,update"`
	_ struct{} `ignore:"autoshare,snapshot,snapshots,watcher,server,username,logLevel,enterprise"`
	_ struct{} `ignore:"references,attachment,attachments,media,websearch,warming,timezone,worktree"`
}

type experimental struct {
	Policies policies      `key:"policies" trust:"own"`
	Depth    subagentDepth `key:"subagent_depth" trust:"own"`
}

type provider struct {
	Name    string            `key:"name"`
	Package string            `key:"npm,package"`
	API     address           `key:"api"`
	Env     []secret          `key:"env"`
	Headers map[string]secret `key:"headers"`
	Options struct {
		BaseURL  address           `key:"baseURL"`
		Resource address           `key:"resourceName"`
		APIKey   secret            `key:"apiKey"`
		Headers  map[string]secret `key:"headers"`
		Timeout  milliseconds      `key:"timeout"`
		Chunk    milliseconds      `key:"chunkTimeout"`
		Routing  routing           `key:"provider" trust:"own"`
		Body     requestBody       `key:"extraBody"`
	} `key:"options,settings"`
	Models    map[string]modelSpec `key:"models" trust:"own"`
	Blacklist modelList            `key:"blacklist" trust:"own"`
	Whitelist modelList            `key:"whitelist" trust:"own"`
	Body      requestBody          `key:"body"`
}

type agentFields struct {
	Description string    `key:"description"`
	Mode        Mode      `key:"mode"`
	Model       modelName `key:"model"`
	Prompt      string    `key:"prompt,system"`
	Temperature *float64  `key:"temperature"`
	TopP        *float64  `key:"top_p,topP"`
	Steps       int       `key:"steps,maxSteps,max_steps"`
	Hidden      bool      `key:"hidden"`
	Disabled    bool      `key:"disable,disabled"`
	Tools       toolRules `key:"tools" trust:"own"`
	Rules       rules     `key:"permission,permissions" trust:"own"`
	_           struct{}  `ignore:"name,color,variant,options,request,top_k,topK,min_p"`
}

// A key is one name of a tagged field.
type key struct {
	name    string
	index   []int
	trust   string
	ignored bool
}

func (l *loader) keysOf(t reflect.Type) []key {
	keys, ok := l.keys[t]
	if ok {
		return keys
	}
	for i := range t.NumField() {
		f := t.Field(i)
		if f.Anonymous {
			for _, k := range l.keysOf(f.Type) {
				k.index = append([]int{i}, k.index...)
				keys = append(keys, k)
			}
		}
		ignored := f.Tag.Get("ignore")
		if names := f.Tag.Get("key") + ignored; names != "" {
			trust := f.Tag.Get("trust")
			for name := range strings.SplitSeq(names, ",") {
				keys = append(keys, key{name, f.Index, trust, ignored != ""})
			}
		}
	}
	l.keys[t] = keys
	return keys
}

// A modelName is "provider/model", perhaps with "#variant".
type modelName string

type modelParts struct {
	Provider string `key:"providerID"`
	Model    string `key:"model,modelID,id"`
	Variant  string `key:"variant"`
}

func (m *modelName) read(d *decoder, n *node) {
	var name string
	if n.kind == object {
		var parts modelParts
		d.fields(n, reflect.ValueOf(&parts).Elem())
		name = strings.TrimSuffix(parts.Provider+"/"+parts.Model+"#"+parts.Variant, "#")
	} else {
		name = d.text(n)
	}
	*m = modelName(strings.TrimSpace(name))
}

// located is text that a later message must be able to point at.
type located struct {
	text   string
	source policy.Source
}

func (l *located) read(d *decoder, n *node) { *l = located{d.text(n), d.source(n.line)} }

// A secret remembers the variables that it was ever read from, so that commands can be denied them.
type secret struct {
	text      string
	vars      []string
	byProject bool
}

func (s *secret) read(d *decoder, n *node) {
	s.text, s.byProject = d.text(n), d.origin.tier == projectTier
	for p := range pieces(n.text) {
		if p.mark == envMark {
			s.vars = append(s.vars, p.text)
		}
	}
}

// milliseconds is a timeout. opencode writes false for none.
type milliseconds time.Duration

func (m *milliseconds) read(d *decoder, n *node) {
	if n.text == "false" {
		*m = milliseconds(365 * 24 * time.Hour)
		return
	}
	*m = milliseconds(d.number(n, false) * float64(time.Millisecond))
}

type share string

func (*share) words() []string { return []string{"manual", "auto", "disabled"} }

func (s *share) read(d *decoder, n *node) {
	word := d.choice(n, s.words()...)
	switch {
	case word == "":
	case word != "disabled" && !d.origin.trusted:
		d.withholdAll(n)
	case word == "auto" && d.origin.signed && *s != "": // A signed policy is a ceiling, so another file may share less.
	case *s != "disabled":
		*s = share(word)
	}
}

func (*Sandbox) words() []string {
	return []string{string(SandboxAuto), string(SandboxRequired), string(SandboxOff)}
}

func (s *Sandbox) read(d *decoder, n *node) {
	word := Sandbox(d.choice(n, s.words()...))
	switch {
	case word == "":
	case word == SandboxOff && !slices.Contains([]tier{userTier, machineTier}, d.origin.tier):
		d.notice(n.line, `ambit ignores "sandbox": "off" here; only the user's or the machine's config can say so`)
	case word == SandboxOff && d.doc.Signed != nil && d.doc.Signed.sandbox != SandboxOff:
		d.notice(n.line, `ambit ignores "sandbox": "off" here; under a signed policy, only that policy can say so`)
	case word == SandboxAuto && !d.origin.trusted:
		d.withholdAll(n)
	// A signed policy is a ceiling, so another file may confine more.
	case word == SandboxOff && d.origin.signed && *s != "":
	case *s != SandboxRequired:
		*s = word
	}
}

func (*Mode) words() []string { return []string{string(Primary), string(Subagent), string(Either)} }

func (m *Mode) read(d *decoder, n *node) {
	*m = Mode(d.choice(n, m.words()...))
}
