package tool

import (
	_ "embed"
	"regexp"
	"slices"
	"strings"

	"ambit/internal/model"
)

//go:embed bash.md
var bashDescription string

// A BashOffer says which of bash's parameters the model is told about. A call may use all of them either way.
type BashOffer struct {
	Options    bool // timeout, workdir and background
	Unconfined bool
	WayOut     WayOut
	// MaySudo reports whether the policy could let a command run under sudo. WithSudo needs it.
	MaySudo func(words []string) bool
}

// A WayOut is how the policy lets a command run when the sandbox keeps it from working.
type WayOut uint8

// The ways out.
const (
	NoWayOut WayOut = iota
	WithSudo
	RunUnconfined
)

// Advice may be sent to the model as a message from the user. So it repeats only names and lines that cannot hide
// prose or another command: a program with options, paths and numbers, and perhaps a grep for one word.
const (
	plainName = `^[\w.-]{1,32}$`
	plainLine = `^[\w.-]+( [-+/:\d][\w./:=,+-]*)*( \| grep( -\w+)? ['"]?[\w.:-]+['"]?)?$`
)

// advice spells out the next call where it can, because a small model copies a command but does not work one out.
func (o BashOffer) advice(line string, programs []string) string {
	if o.WayOut == RunUnconfined {
		return `To see all, send the command again with "unconfined": true.`
	}
	if o.WayOut != WithSudo {
		return ""
	}
	return o.sudoAdvice(line, programs)
}

func (o BashOffer) sudoAdvice(line string, programs []string) string {
	if o.MaySudo == nil {
		return ""
	}
	command, _, _ := strings.Cut(line, " | ")
	words := strings.Split(command, " ")
	if len(line) < 200 && regexp.MustCompile(plainLine).MatchString(line) && slices.Contains(programs, words[0]) {
		if !o.MaySudo(words) {
			return ""
		}
		return "To see all, call bash with: sudo " + line
	}
	plain := regexp.MustCompile(plainName)
	programs = slices.DeleteFunc(slices.Clone(programs), func(name string) bool {
		return !plain.MatchString(name) || !o.MaySudo([]string{name, "any argument"})
	})
	if len(programs) == 0 {
		return ""
	}
	return "To see all, put sudo before " + strings.Join(programs, " and ") + "."
}

func (o BashOffer) tool() model.Tool {
	description := strings.TrimSpace(bashDescription)
	properties := `"command":{"type":"string"}`
	if o.Options {
		description += " Each call is a fresh shell with no terminal or input; $TMPDIR is yours to use."
		properties += `,"timeout":{"type":"integer","description":"ms, default 120000"},` +
			`"workdir":{"type":"string"},"background":{"type":"boolean"},` + checkProperty
	}
	if o.Unconfined {
		description += " Set unconfined only after a result says that the sandbox got in the way."
		properties += `,"unconfined":{"type":"boolean"}`
	}
	return function("bash", description, `{"type":"object","properties":{`+properties+`},"required":["command"]}`)
}
