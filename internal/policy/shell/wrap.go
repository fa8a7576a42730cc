package shell

import (
	"cmp"
	"slices"
	"strings"
)

// wrap lists the commands that the program with this base name runs for its arguments.
func (w *walker) wrap(program string, args []arg, sc scope) outcome {
	out := stay(sc.dirs)
	spec, ok := lookupWrapper(program)
	if !ok && program != "find" && !isShell(program) || !w.descend(&sc) {
		return out
	}
	if spec.builtin {
		return w.wrapper(program, spec, args, sc)
	}
	w.subshell(func() {
		switch {
		case ok:
			w.wrapper(program, spec, args, sc)
		case program == "find":
			w.find(args, sc)
		default:
			w.shell(program, args, sc)
		}
	})
	return out
}

func (w *walker) wrapper(program string, spec wrapper, args []arg, sc scope) outcome {
	inv := spec.read(args)
	if !inv.unsure && inv.has("help version "+spec.inert) {
		return stay(sc.dirs)
	}
	sc = spec.enter(inv, sc, Elevates(program))
	for range spec.skip {
		inv.unsure = strings.HasPrefix(inv.shift().path, Unknown) || inv.unsure
	}
	if program == "env" && inv.has("S split-string") {
		w.splitString(spec, inv, args, sc)
		return stay(sc.dirs)
	}
	var assigns []string
	for spec.assigns && len(inv.operands) > 0 && strings.Contains(inv.operands[0].text, "=") {
		assigns = append(assigns, inv.shift().text)
		if program == "sudo" && len(inv.operands) > 0 && strings.HasPrefix(inv.operands[0].text, "-") {
			// Its options may go on after an assignment.
			more := spec.read(inv.operands)
			inv = invocation{append(inv.options, more.options...), more.operands, inv.unsure || more.unsure}
			sc = spec.enter(more, sc, true)
		}
	}
	if inv.unsure {
		w.unknown(sc)
	}
	command := w.innerCommand(program, inv, sc)
	if len(command) > 0 {
		return w.run(assigns, command, sc)
	}
	if spec.shell == "*" || inv.has(spec.shell) {
		w.readStdin(sc)
	}
	return stay(sc.dirs)
}

// enter returns the scope in which the wrapper runs its command.
func (spec wrapper) enter(inv invocation, sc scope, elevates bool) scope {
	set := func(names string) bool { return names == "*" || inv.has(names) }
	if dir, ok := inv.last(spec.chdir); ok {
		sc.dirs = sc.dirs.enter(dir.path)
	}
	if set(spec.unknownDir) || set(spec.reroot) {
		sc.dirs = folders{Unknown}
	}
	if elevates || set(spec.newHome) {
		sc.home = Unknown
	}
	sc.rerooted = sc.rerooted || set(spec.reroot)
	sc.elevated = sc.elevated || elevates
	return sc
}

// innerCommand returns the command that a wrapper runs, and itself walks any script that it gives to a shell.
func (w *walker) innerCommand(program string, inv invocation, sc scope) []arg {
	command := inv.operands
	switch program {
	case "xargs":
		return xargs(inv)
	case "parallel":
		w.parallel(inv, sc)
		return nil
	case "su", "runuser":
		if !inv.has("u user") {
			w.su(inv, sc)
			return nil
		}
	case "watch":
		if !inv.has("x exec") {
			w.shScript(joinScript(command), sc)
			return nil
		}
	case "flock":
		if len(command) > 1 && listed("-c --command", command[0].text) {
			w.shScript(joinScript(command[1:2]), sc)
			return nil
		}
	case "chrt":
		if len(command) > 0 && isNumber(command[0].text) {
			return command[1:]
		}
	case "strace":
		if out, _ := inv.last("o output"); strings.IndexAny(out.text, "|!") == 0 {
			w.shScript(out.text[1:], sc)
		}
	case "sudo":
		if inv.has("i s login shell") {
			return withVariables(command)
		}
	case "systemd-run":
		if slices.ContainsFunc(inv.options, func(o option) bool {
			return (o.name == "p" || strings.HasSuffix(o.name, "property")) && strings.HasPrefix(o.value.text, "Exec")
		}) {
			w.unknown(sc)
		}
	}
	return command
}

// withVariables returns the arguments once their receiver has expanded the variables in them.
func withVariables(args []arg) []arg {
	args = slices.Clone(args)
	for i, a := range args {
		if before, _, ok := strings.Cut(a.text, "$"); ok {
			args[i] = arg{text: before + Unknown, path: Unknown, many: true}
		}
	}
	return args
}

// splitString follows env -S, which puts the words of a string in its own place.
func (w *walker) splitString(spec wrapper, inv invocation, args []arg, sc scope) {
	first := slices.IndexFunc(inv.options, func(o option) bool { return listed("S split-string", o.name) })
	if first < len(inv.options)-1 { // What follows the string may be the command's options, not env's.
		for n := 1; n <= len(args) && w.spend(n*8); n++ {
			head := spec.read(args[:n])
			if len(head.options) > first && head.options[first].value == inv.options[first].value {
				inv.operands = args[n:]
				break
			}
		}
	}
	value := inv.options[first].value.text
	if inv.unsure || strings.ContainsAny(value, "\\#"+Unknown) {
		w.unknown(sc)
	}
	if w.descend(&sc) && w.spend(len(value)+8*len(args)) {
		w.wrapper("env", spec, append(withVariables(quotedFields(value)), inv.operands...), sc)
	}
}

// quotedFields splits s at white space outside quotes, and drops the quotes.
func quotedFields(s string) []arg {
	var fields []arg
	var field []byte
	var quote byte
	for _, c := range []byte(strings.ReplaceAll(s, `\_`, " ") + " ") {
		switch {
		case quote != 0 && c == quote:
			quote = 0
		case quote == 0 && (c == '"' || c == '\''):
			quote = c
			if field == nil {
				field = []byte{}
			}
		case quote != 0 || strings.IndexByte(" \t\n\v\f\r", c) < 0:
			field = append(field, c)
		case field != nil:
			fields, field = append(fields, literal(string(field))), nil
		}
	}
	return fields
}

// substitute makes each placeholder in args Unknown.
func substitute(args []arg, placeholder string) []arg {
	args = slices.Clone(args)
	for i, a := range args {
		args[i].text = strings.ReplaceAll(a.text, placeholder, Unknown)
		args[i].path = strings.ReplaceAll(a.path, placeholder, Unknown)
	}
	return args
}

func xargs(inv invocation) []arg {
	command := inv.operands
	if len(command) == 0 {
		command = []arg{literal("echo")}
	}
	if placeholder, ok := inv.last("I i replace"); ok {
		if !known(placeholder.text) {
			return []arg{anyArgs()}
		}
		command = substitute(command, cmp.Or(placeholder.text, "{}"))
		if !inv.has("L l n max-lines max-args") { // These may cancel the replacing.
			return command
		}
	}
	return append(slices.Clip(command), anyArgs())
}

func (w *walker) parallel(inv invocation, sc scope) {
	command, inputs := inv.operands, []arg(nil)
	if i := slices.IndexFunc(command, func(a arg) bool { return strings.HasPrefix(a.text, ":::") }); i >= 0 {
		command, inputs = command[:i], command[i+1:]
	}
	if len(command) == 0 { // The inputs are the commands.
		w.unknown(sc)
		for _, input := range inputs {
			w.shScript(input.text, sc)
		}
		return
	}
	script := joinScript(command)
	const input = `"${input[@]}"` // parallel quotes what it puts in
	placeholders := []string{"{}", "{.}", "{/}", "{//}", "{/.}", "{#}", "{%}", "{1}", "{2}", "{3}"}
	if custom, _ := inv.last("I"); custom.text != "" {
		placeholders = append(placeholders, custom.text)
	}
	var pairs []string
	for _, placeholder := range placeholders {
		pairs = append(pairs, placeholder, input)
	}
	filled := strings.NewReplacer(pairs...).Replace(script)
	if filled == script {
		filled += " " + input
	}
	if strings.ContainsAny(script, `'"`) || strings.Contains(filled, "{=") || inv.has("q quote") {
		w.unknown(sc)
	}
	if inv.has("q quote") {
		w.run(nil, append(substitute(command, "{}"), anyArgs()), sc)
	} else {
		w.shScript(filled, sc)
	}
}

func (w *walker) find(args []arg, sc scope) {
	sc.stdin = nil
	unsure := slices.ContainsFunc(args, func(a arg) bool { return a.many })
	for i := 0; i < len(args); i++ {
		action := args[i].text
		if listed("-name -iname -path -ipath -regex -printf", action) {
			i++
			continue
		}
		if !listed("-exec -execdir -ok -okdir", action) {
			unsure = unsure || action == ";" || action == "+" // An unknown word began an action.
			continue
		}
		start := i + 1
		for i = start; i < len(args) && args[i].text != ";" && (args[i].text != "+" || args[i-1].text != "{}"); {
			i++
		}
		command, inner := substitute(args[start:i], "{}"), sc
		if len(command) == 0 {
			continue
		}
		if i < len(args) && args[i].text == "+" {
			command[len(command)-1].many = true
		}
		if strings.HasSuffix(action, "dir") {
			inner.dirs = folders{Unknown}
		}
		w.subshell(func() { w.run(nil, command, inner) })
	}
	if unsure {
		w.unknown(sc)
	}
}

func (w *walker) su(inv invocation, sc scope) {
	inv.shift() // the user
	args := inv.operands
	if script, ok := inv.last("c command session-command"); ok {
		args = append([]arg{literal("-c"), script}, args...)
	}
	if program, ok := inv.last("s shell"); ok {
		w.run(nil, append([]arg{program}, args...), sc)
	} else {
		w.shell("sh", args, sc)
	}
}

// shell follows sh and similar shells, which do not read their options as getopt does.
func (w *walker) shell(program string, args []arg, sc scope) {
	sc.posix = listed("sh dash ash", program)
	inv := invocation{operands: args}
	var letters strings.Builder
	for len(inv.operands) > 0 && strings.IndexAny(inv.operands[0].text, "-+") == 0 {
		text := inv.shift().text
		inv.unsure = inv.unsure || !known(text)
		if text == "-" || text == "--" {
			break
		}
		switch {
		case listed("--help --version", text):
			return
		case listed("--rcfile --init-file -rcfile -init-file --emulate", text):
			inv.shift()
		case !strings.HasPrefix(text, "--") &&
			!listed("-login -norc -noprofile -posix -verbose -noediting -restricted", text):
			letters.WriteString(text)
			for range strings.Count(text, "o") + strings.Count(text, "O") {
				inv.shift()
			}
		}
	}
	// With -O lastpipe, and in zsh and ksh, a cd at the end of a pipeline lasts.
	w.facts.dirUnpredictable = w.facts.dirUnpredictable || strings.Contains(letters.String(), "O")
	if inv.unsure {
		w.unknown(sc)
	}
	switch flags := letters.String(); {
	case strings.Contains(flags, "c"):
		if len(inv.operands) > 0 {
			count := w.moveCount
			w.script(joinScript(inv.operands[:1]), sc)
			w.facts.dirUnpredictable = w.facts.dirUnpredictable || w.moveCount > count && listed("zsh ksh", program)
		}
	case len(inv.operands) == 0, strings.Contains(flags, "s"):
		w.readStdin(sc)
	default:
		w.scriptFile(inv.operands[0], sc)
	}
}

// shScript walks a script that a wrapper hands to sh.
func (w *walker) shScript(text string, sc scope) {
	sc.posix = true
	w.subshell(func() { w.script(text, sc) })
}

// readStdin walks the script that a shell reads from its standard input.
func (w *walker) readStdin(sc scope) {
	if sc.stdin == nil {
		w.unknown(sc)
	} else {
		w.script(*sc.stdin, sc)
	}
}

// scriptFile handles a file that a shell reads. A file on disk is left to the sandbox. A stream is a script that the
// line hides, so it is walked or listed as unknown.
func (w *walker) scriptFile(file arg, sc scope) {
	switch {
	case listed("/dev/stdin /dev/fd/0 /proc/self/fd/0", file.path):
		w.readStdin(sc)
	case strings.HasPrefix(file.path, Unknown) && !strings.Contains(file.text, "/"), file.many,
		strings.Contains(file.path, "/fd/"), strings.HasSuffix(file.path, "stdin"):
		w.unknown(sc)
	}
}
