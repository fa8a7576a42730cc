package shell

import (
	"slices"
	"strings"
)

// A grammar lists a program's options, in the manner of getopt_long. Each field
// holds names separated by spaces; a name of one character is a short option.
type grammar struct {
	flags    string
	valued   string
	optional string // these take a value only if it is attached
	permutes bool   // options may follow operands
}

type option struct {
	name  string
	value arg
}

// An invocation is a program's arguments, told apart.
type invocation struct {
	options  []option
	operands []arg
	unsure   bool // this is only the likeliest reading
}

// last returns the value of the last option that has one of the names.
func (inv invocation) last(names string) (arg, bool) {
	for _, o := range slices.Backward(inv.options) {
		if listed(names, o.name) {
			return o.value, true
		}
	}
	return arg{}, false
}

func (inv invocation) has(names string) bool {
	_, ok := inv.last(names)
	return ok
}

// shift takes the next operand, which the program must get as one word for the reading to hold.
func (inv *invocation) shift() arg {
	if len(inv.operands) == 0 {
		return arg{}
	}
	a := inv.operands[0]
	inv.operands = inv.operands[1:]
	inv.unsure = inv.unsure || a.many || a.glob
	return a
}

func (g grammar) read(args []arg) invocation {
	inv := invocation{operands: args}
	var passed []arg
	for len(inv.operands) > 0 {
		text := inv.operands[0].text
		if !strings.HasPrefix(text, "-") || text == "-" && !listed(g.flags, "-") {
			if !g.permutes {
				break
			}
			inv.unsure = inv.unsure || strings.HasPrefix(text, Unknown)
			passed = append(passed, inv.shift())
			continue
		}
		inv.shift()
		if text == "--" {
			break
		}
		if long, ok := strings.CutPrefix(text, "--"); ok {
			g.readLong(&inv, long)
		} else {
			g.readShort(&inv, text)
		}
	}
	if passed != nil {
		inv.operands = append(passed, inv.operands...)
	}
	return inv
}

func (g grammar) readLong(inv *invocation, text string) {
	name, value, attached := strings.Cut(text, "=")
	name, ok := g.complete(name)
	inv.unsure = inv.unsure || !ok
	o := option{name, literal(value)}
	if !attached && listed(g.valued, name) {
		o.value = inv.shift()
	}
	inv.options = append(inv.options, o)
}

// complete returns the long option that name spells or abbreviates.
func (g grammar) complete(name string) (string, bool) {
	var matches []string
	for _, list := range []string{g.flags, g.valued, g.optional, "help version"} {
		for long := range strings.FieldsSeq(list) {
			if len(long) > 1 && long == name {
				return long, true
			}
			if len(long) > 1 && strings.HasPrefix(long, name) {
				matches = append(matches, long)
			}
		}
	}
	if len(matches) == 1 {
		return matches[0], true
	}
	return "--" + name, false
}

func (g grammar) readShort(inv *invocation, text string) {
	for i := min(1, len(text)-1); i < len(text); i++ {
		name, rest := text[i:i+1], text[i+1:]
		switch valued := listed(g.valued, name); {
		case valued && rest == "":
			inv.options = append(inv.options, option{name, inv.shift()})
		case valued, listed(g.optional, name):
			inv.options = append(inv.options, option{name, literal(rest)})
			return
		case listed(g.flags, name):
			inv.options = append(inv.options, option{name: name})
		default:
			inv.unsure = true
		}
	}
}
