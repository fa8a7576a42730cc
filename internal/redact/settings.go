package redact

import (
	"iter"
	"regexp"
	"strings"
	"sync"
)

var (
	// margin is what may precede a name that begins its line: the marks of grep, read, diff, lists and comments.
	margin = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^(?:\S*[:-]\d+[:-]|\S*[./]\S*:|\s*\d+[:\t-])?[-+<>#;\s]*(?:export |ENV |set )?$`)
	})
	// reference is a value that names a secret, or shows where one goes.
	reference = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^(?:\$[A-Z_][A-Z0-9_]*$|\$[a-z_]+$|\$\d$|\$\w+->|\$[({]|\{\{|\{%|\{(?:env|file):|` +
			`\{[a-z_.]*\}$|%[a-z(]\)?$|%\(|%\w+%$|<[\w .-]+>|@\w+@$|\[[a-zA-Z ]*\]$|` +
			`\[REDACTED|!vault|!secret|ENC\[|[*xX.•#_-]+$|` + "`" +
			`|(?:~|\.\.?)?/[a-z][a-z0-9._-]*(?:/[\w.@%${}-]*)+$|[a-z]+://)`)
	})
	// code is an expression, which a program gives where a config file has the secret itself.
	code = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^[*&$]?[A-Za-z_]+(?:(?:\.|->|::)[A-Za-z_]\w*)*(?:[(\[](?:.*[)\]}])?[,;:]?$|[,;]$| ` +
			`(?:or|and|if|\|\||\?\?|=|\+) )`)
	})
	fallback = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^\$\{\w+:[-=]([^}]+)`) })
	fileName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\.(?:pem|key|p12|crt|json|txt)$`) })
	// docker run --name mongo -p 1:2
	portMap = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[\d.:]+:\d+$`) })
	// nextItem leads from a flag to its value in a list of arguments that has one on each line.
	nextItem = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^\r?\n(?:[^\n"]*?- +|[^\n"]*)`) })
	// nested leads from a name to the value in its block, as Terraform writes outputs and variables.
	nested = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^\{[^{}]*?\b(?:value"?|default) *[:=] *"`)
	})
	escapedEnd = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`%2[26]|\\x22|[&\s"]|$`) })
	valueLine  = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^\s*\n[^\n]{0,200}?\bvalue"?: *`) })
)

const (
	notValues = " true false yes no on off none null nil undefined required optional requisite sufficient include " +
		"substack string str int bool boolean bytes " +
		"text any files compat empty unset prompt ask auto enabled disabled redacted hidden required. " +
		"read write always never default "
	notSecrets = " file files path dir name names id ids url uri length len size type count limit max min timeout " +
		"ttl expiry expires age days policy " +
		"method methods algorithm algorithms encryption command cmd helper endpoint header prefix field env var ref " +
		"arn version format regex pattern " +
		"prompt label user username host port fingerprint usage at time mode provider server class cipher ciphers "
	secretKeys = "api access secret private priv auth encryption encrypt signing master license client app account " +
		"shared session service admin deploy"
)

func (sc *scan) beginsLine(i int) bool {
	start := back(sc.text, i, reach, inLine)
	return i-start < reach && margin().MatchString(sc.text[start:i])
}

// neverSecret reports whether text cannot be a secret, whatever name it is assigned to.
func neverSecret(text string) bool {
	return listed(strings.ToLower(text), notValues) || reference().MatchString(text[:min(len(text), reach)]) ||
		!strings.ContainsFunc(text, func(r rune) bool { return r > 127 || isAlnum(byte(r)) })
}

// assignment takes the value of a name that suggests a secret.
func (sc *scan) assignment(_ string, match []int) int {
	s, next := sc.text, match[0]+1
	lead := back(s, match[0], 60, isName)
	if at(s, lead-1) == '\\' && lead < match[0] {
		lead++
	}
	name, word := s[lead:match[5]], strings.ToLower(s[match[2]:match[3]])
	level, kind := judge(s[lead:match[0]], word, s[match[4]:match[5]])
	if level == unrelated || at(s, lead-1) == '/' && at(s, match[6]) != '=' || strings.HasSuffix(s[:lead], opening) ||
		name == "PWD" || name == "PASS" && at(s, match[6]) != '=' {
		return next
	}
	// Outside a URL or a cookie, it is a handle that tools want back.
	if strings.HasPrefix(word, "sess") && !oneOf(s[match[6]], "=%") {
		return next
	}
	i := forward(s, match[1], isBlank)
	v, level := sc.valueOf(name, lead, match, level)
	if oneOf(s[match[7]-1], ":=>") || v.start < v.end && v.end >= len(s)-1 {
		sc.expect(i)
	}
	if parts := fallback().FindStringSubmatchIndex(s[v.start:min(v.end+1, v.start+reach, len(s))]); parts != nil {
		v = value{v.start + parts[2], v.start + parts[3], true}
	}
	if text := s[v.start:v.end]; !v.quoted && len(text) <= 2 && oneOf(at(text, 0), "|>") && level > weak {
		return max(next, sc.block(kind, lead, v.end))
	} else if level.admits(text) {
		sc.add(kind, back(s, lead, 200, inLine), v.start, v.end)
		return v.end
	}
	if v.end-v.start > reach { // so that a long one is not read again for each name inside it
		return v.end - reach
	}
	return next
}

// valueOf reads the value as the separator and the name's position suggest. It also returns the name's strength, which
// that context may lower.
func (sc *scan) valueOf(name string, lead int, match []int, level strength) (value, strength) {
	s := sc.text
	separator, i := strings.TrimSpace(s[match[6]:match[7]]), forward(s, match[1], isBlank)
	quoted, isQuoted := sc.quotedAt(i)
	inQuotes := match[6] > match[5]
	if v, ok := sc.distantValue(name, lead, match); ok {
		return v, level
	}
	switch separator {
	case "":
		return sc.spaced(name, lead, match[7], level)
	case "::": // LDIF's base64
		return sc.wordAt(i, ""), min(level, likely)
	case ">":
		end := strings.Index(s[i:min(len(s), i+reach)], "</")
		if end > 0 && (at(s, lead-1) == '<' || strings.HasSuffix(s[:lead], `name="`)) && all(s[i:i+end], inLine) {
			return value{i, i + end, true}, level
		}
		if at(s, lead-1) == '<' && isAlnum(at(s, match[1])) { // its end is cut off
			return sc.wordAt(i, ""), level
		}
		return value{}, unrelated
	case ",":
		if isQuoted && inQuotes &&
			(name[0] == '-' || at(s, lead-2) == '(' && !mixOf(name).lower ||
				at(s, lead-3) == '(' && !mixOf(name).lower) {
			return quoted, level
		}
		if isQuoted && inQuotes && level == certain { // a row of a table of settings
			return quoted, possible
		}
		return value{}, unrelated
	}
	tight := i == match[1] && match[7]-match[6] == len(separator)
	switch {
	case oneOf(at(s, i), "=:") && i == match[1] && (separator == ":" || !isVisible(at(s, i+1))):
		return value{}, unrelated
	case isQuoted && tight && !inQuotes && !isAlnum(at(s, quoted.start)) && oneOf(at(s, quoted.start), " ,)"),
		isQuoted && !tight && !inQuotes && oneOf(at(s, quoted.start), " ,);\n"):
		return value{}, unrelated // the end of a prompt, "Password: "
	case isQuoted:
		return quoted, level
	case separator == ":=" && mixOf(name).lower || separator == "=>" || inQuotes && !isDigit(at(s, i)):
		return sc.wordAt(i, ""), min(level, weak)
	case tight && separator == ":":
		if at(s, i) == '-' && at(s, lead-1) == '{' { // ${NAME:-default}
			return sc.wordAt(i+1, "}"), level
		}
		return sc.wordAt(i, ""), min(level, likely)
	case !tight && separator == "=" && match[7]-match[6] == 1 && namesNext(s, i):
		return value{}, unrelated // an empty value, and the next name
	case !sc.beginsLine(lead):
		stops := ""
		if oneOf(at(s, lead-1), "?&") {
			stops = "&#"
		}
		v := sc.wordAt(i, stops)
		text := s[v.start:v.end]
		if !tight && (isProse(text) && at(s, v.end) != 0 && inLine(at(s, v.end)) || code().MatchString(text)) ||
			strings.EqualFold(text, name) {
			level = min(level, weak)
		}
		return v, level
	}
	return sc.ownLine(name, i, tight, level)
}

// distantValue reads a value that has more than a plain separator between it and its name.
func (sc *scan) distantValue(name string, lead int, match []int) (value, bool) {
	s := sc.text
	separator := strings.TrimSpace(s[match[6]:match[7]])
	skip := func(re *regexp.Regexp, from int) (int, bool) {
		n := len(re.FindString(s[from:min(len(s), from+reach)]))
		return from + n, n > 0
	}
	after, i := match[6]+len(separator), forward(s, match[1], isBlank)
	switch before := strings.TrimRight(s[max(0, lead-12):lead], `" `); {
	case len(separator) > 2: // escaped by a URL, nginx or HTML
		return value{i, i + escapedEnd().FindStringIndex(s[i:min(len(s), i+4096)])[0], true}, true
	case strings.HasSuffix(before, "name:"), strings.HasSuffix(before, `name":`): // Kubernetes' env
		if i, ok := skip(valueLine(), after); ok {
			return sc.restAt(i), true
		}
	case at(s, i) == '{':
		if i, ok := skip(nested(), i); ok {
			return sc.quotedAt(i - 1)
		}
	case name[0] == '-' && (separator == "," || separator == "" && strings.HasSuffix(before, "-")):
		if i, ok := skip(nextItem(), after); ok && (at(s, i) == '"' || strings.HasSuffix(s[:i], "- ")) {
			v := sc.restAt(i)
			return v, at(s, v.start) != '-' && (v.quoted || !strings.Contains(s[v.start:v.end], ": "))
		}
	// "NAME=two words"
	case separator == "=" && at(s, lead-1) == '"' &&
		(strings.HasSuffix(s[:lead-1], "Environment=") || sc.beginsLine(lead-1)):
		v, _ := sc.quotedAt(lead - 1)
		if v.end > after && at(s, v.end) == '"' && !strings.ContainsAny(s[after:v.end], `="'`) {
			return value{after, v.end, true}, true
		}
	}
	return value{}, false
}

func isProse(text string) bool {
	m := mixOf(text[min(1, len(text)):])
	return !m.digit && !m.upper && len(text) < 14
}

// ownLine reads the value of a name that begins its line.
func (sc *scan) ownLine(name string, i int, tight bool, level strength) (value, strength) {
	s := sc.text
	v := sc.restAt(i)
	text := s[v.start:v.end]
	first, rest, _ := strings.Cut(strings.ReplaceAll(text, "\t", " "), " ")
	switch {
	case !tight && (code().MatchString(text[:min(len(text), reach)]) ||
		strings.Contains(text, ".") && strings.HasSuffix(strings.ToLower(text), strings.ToLower(name))):
		return v, unrelated
	case tight && (strings.ContainsAny(rest, "=/$-;|&\\") || strings.Contains(first, "␀") ||
		strings.Contains(first, `\n`)),
		level < certain && rest != "":
		return sc.wordAt(i, ""), level
	case name == "passwd" && rest != "" && isProse(first), listed(strings.ToLower(first), notValues):
		return v, unrelated // nsswitch.conf, and the program's messages
	}
	return v, level
}

// spaced reads a value that only white space separates from its name, as in a flag, SQL, .netrc or redis.conf.
func (sc *scan) spaced(name string, lead, i int, level strength) (value, strength) {
	s := sc.text
	if !isBlank(s[i-1]) {
		return value{}, unrelated
	}
	v := sc.wordAt(forward(s, i, isBlank), "")
	text := s[v.start:v.end]
	before := s[back(s, lead, 200, inLine):lead]
	switch {
	case name[0] == '-' && (oneOf(at(text, 0), "-<[") ||
		!v.quoted && (isProse(text) && v.end < sc.lineEnd(v.end) && isLetter(at(s, v.end+1)) || all(text, isUpper))):
		return v, unrelated
	case name[0] == '-', v.quoted && name == "PASSWORD",
		v.quoted && name == "password" && strings.HasSuffix(strings.ToLower(before), "with "):
		return v, level
	case name == "password" && (strings.Contains(before, "machine ") || strings.Contains(before, "default login ")):
		return v, level
	case sc.endsLine(v) && sc.beginsLine(lead):
		if isProse(text) && !v.quoted &&
			(strings.ContainsAny(before, "#;") ||
				!listed(name, " requirepass masterauth password rootpw bindpw auth_pass ")) {
			return v, unrelated
		}
		return v, level
	case level == certain && random(text, 8) && mixOf(text).upper && mixOf(text).lower && mixOf(text).digit,
		level == likely && weak.admits(text) && (mixOf(text).upper || all(text, isAlnum)):
		return v, level
	case level == certain && (text == "is" || text == "is:"):
		if v = sc.wordAt(forward(s, v.end, isBlank), ""); !v.quoted && at(s, v.end-1) == '.' {
			v.end--
		}
		if random(s[v.start:v.end], 6) {
			return v, level
		}
		sc.expect(i)
	}
	return value{}, unrelated
}

// endsLine reports whether only a comment, if anything, follows v.
func (sc *scan) endsLine(v value) bool {
	end := v.end
	if v.quoted {
		end++
	}
	c := at(sc.text, forward(sc.text, end, isBlank))
	return !inLine(c) || c == '#' || c == ';'
}

// under yields the text of each line that is indented below the name at lead. The lines
// may have the margin that the name's has, such as a path, a number or a diff's mark.
func (sc *scan) under(lead int) iter.Seq2[int, int] {
	s := sc.text
	head := s[back(s, lead, reach, inLine):lead]
	return func(yield func(start, end int) bool) {
		for i := sc.lineEnd(lead); len(head) < reach; {
			if at(s, i) == '\r' {
				i++
			}
			if at(s, i) != '\n' {
				return
			}
			i++
			for j := 0; j < len(head); {
				switch c := at(s, i); {
				case isDigit(head[j]) && isDigit(c):
					i, j = forward(s, i, isDigit), forward(head, j, isDigit)
				case c == head[j] || oneOf(c, " \t+-:") || isDigit(c) && head[j] == ' ':
					i, j = i+1, j+1
				default:
					return
				}
			}
			start := forward(s, i, isBlank)
			if start == i {
				return
			}
			if i = sc.lineEnd(start); !yield(start, i) {
				return
			}
		}
	}
}

// block takes the lines of a YAML block scalar, whose name is at lead.
func (sc *scan) block(kind string, lead, i int) int {
	for start, end := range sc.under(lead) {
		if strings.HasPrefix(sc.text[start:], "-----") {
			break
		}
		if i = end; start < end {
			sc.expect(start)
			sc.add(kind, back(sc.text, lead, reach, inLine), start, end)
		}
	}
	return i
}
