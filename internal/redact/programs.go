package redact

import (
	"regexp"
	"strings"
	"sync"
)

// programRules are for the commands and files in which only a word's position shows that it is a password.
func programRules() []rule {
	const (
		gap  = `["']?,? +["']?`                 // between arguments, in a shell or in a JSON list
		upTo = `["']?,? +(?:[^\n|;&]*? )?["']?` // any arguments before the one that matters
		then = `["']?,? +`
		word = `[^\s|;&-]\S* +`
	)
	follows := func(keywords, pattern string) rule { return rule{"password", keywords, pattern, (*scan).argument} }
	group := func(keywords, pattern string) rule { return rule{"password", keywords, pattern, (*scan).group} }
	maybePassword := func(keywords, pattern string) rule {
		return rule{"password", keywords, pattern, (*scan).maybePassword}
	}
	return []rule{
		follows("mysql mariadb 7z␣ 7za", `(?:(?:mysql|mariadb)[\w-]*|7za?)`+upTo+`-p`),
		follows("sshpass", `sshpass`+gap+`-p(?:`+then+`)?`),
		follows("redis-cli valkey-cli", `\w+-cli`+upTo+`-a`+then),
		follows("login", `login (?:-\S+ (?:[^\s-]\S* )?)*-p `),
		// A plain "mongo" names units and containers too.
		follows("mongo", `mongo(?:sh|dump|restore|export|import|stat|`+upTo+`-(?:u|-username))`+upTo+`-p`+then),
		//nolint:misspell // the broker is spelt so
		follows("ipmitool sqlcmd mosquitto_ zip␣ unzip",
			`(?:ipmitool|sqlcmd|mosquitto_[ps]ub|(?:un)?zip)`+upTo+`-P`+then),
		follows("ldap", `ldap(?:search|add|modify|delete|passwd|whoami)`+upTo+`-w`+then),
		follows("snmp", `snmp(?:bulk)?(?:walk|get|set|trap)`+upTo+`-[cA]`+then),
		follows("snmp", `snmp(?:bulk)?(?:walk|get|set|trap)`+upTo+`-X`+then),
		follows("-U␣ --user", `(?:-U |--user[ =])["']?[\w.@\\/-]+%`), // Samba
		follows("ssh-keygen", `ssh-keygen`+upTo+`-[NP]`+then),
		follows("freerdp xfreerdp", `x?freerdp\d*`+upTo+`/p:`),
		follows("passwd chpasswd", `(?:ch)?passwd[^\n|;&<]*<<< *["']?(?:[\w.-]+:)?`),
		follows("lftp", `lftp`+upTo+`-u ?[^\s,]+,`),
		follows("htpasswd", `htpasswd +(?:-\w+ +)*(?:-(?:\w*n\w*b|\w*b\w*n)\w* +(?:-\w+ +)*|-\w*b\w* +(?:-\w+ +)*`+word+
			`)`+word),
		follows("rabbitmqctl", `rabbitmqctl +(?:add_user|change_password) +`+word),
		follows("alias", `alias set +`+word+`http\S+ +`+word),
		{"secret", "--from-literal", `--from-literal[= ]["']?([\w.-]+)=`, (*scan).literal},
		group("curl", `curl (?:[^\n|;&]*? )?(?:-u ?|--(?:proxy-)?user[ =])["']?[^\s:"']*:([^\s"'$][^\s"']*)`),
		group("sqlplus expdp impdp rman␣ :thin:", `(?::thin:|\w+ +(?:-\w+ +|target +)?)\w+/([^\s@/$"']+)@`),
		group("unseal", `(?i)unseal(?: key \d+:)? +([\w+/]{40,}=*)`),
		{"password", "echo printf", `echo +(?:-[ne]+ +)?|printf +(?:\S*%s\S* +)?`, (*scan).piped},
		maybePassword("-u␣ --user", `(?:-u |--user[ =])["']?[\w.@-]+:`),
		maybePassword("-u␣ --user", `(?:-u|--user(?:name)?) \S+ -p +`),
		maybePassword("login( auth=( password( Auth(", `(?i)(?:login|auth=?|password)\((?:[^\n(),]+, *)?`),
		maybePassword("AUTH", `AUTH"? +(?:PLAIN +)?`),
		maybePassword("password", `(?i)password(?: [0-9] | +\| +)`), // routers, and tables

		follows("identified", `(?i)identified (?:with \w+ )?by[ \t]+`),
		group("{PLAIN}", `\{PLAIN\}([^\s:]+)`),
		follows("password␣is␣generated", `password is generated for \S+@\S+: `), // MySQL's first start
		follows("rocommunity rwcommunity com2sec snmp-server",
			`r[ow]community6?[ \t]+|com2sec6?[ \t]+\S+[ \t]+(?:default|localhost|\S*[.:]\S*)[ \t]+|snmp-server `+
				`community `),
		follows("createUser", `createUser +\S+ +(?:MD5|SHA)[\d-]* +`),
		follows("createUser", `createUser +\S+ +(?:MD5|SHA)[\d-]* +(?:"[^"\n]*"|\S+) +[AD]ES[\d-]* +`),
		follows("stats", `stats +auth +[^\s:]+:`),
		follows("SetCredential", `SetCredential=[\w.-]+:`),
		// Terraform's random_password
		follows("override_special", `override_special": [^\n]*\n[^\n"]*"result": `),
		group("user", `(?:user|SETUSER|USER) \S+ on (?:(?:[~&%#+-]|all|reset|\w+-)\S* )*>(\S+)`), // Redis
		{
			"password", ":25 :465 :587",
			`:(?:25|465|587)[ \t]+[^\s:@]*[A-Za-z][\w.+-]*(?:@[\w.-]+)?:([^\s/:]\S{5,})(?:\r?\n|$)`, (*scan).relay,
		},
		group("mysqli PDO(",
			`(?:mysqli(?:_connect)?|PDO)\((?:\s*(?:"[^"]*"|'[^']*'|\$\w+)\s*,){2}\s*["']([^"'$][^"']*)`),
		// WordPress
		{"secret", "AUTH_KEY AUTH_SALT LOGGED_IN_ NONCE_", `[A-Z_]+_(?:KEY|SALT)', *'([^'\n]{32,})`, (*scan).group},
		{"secret", "encrypt", `encrypt"? *[:=] *"([\w+/]{22,}=+)`, (*scan).group}, // Consul and Nomad
		{"password-hash", `"md5`, `"(md5[0-9a-f]{32})`, (*scan).group},
		{"password", "@tcp( @unix(", `@\w+\(`, (*scan).dsn},
		{"password", ":5432: :5433: :6432: :*:", `:(\d+|\*):[A-Za-z_*][\w-]*:[A-Za-z_*][\w.@-]*:(\S+)`, (*scan).pgpass},
	}
}

// maybePassword takes the word after a match that is only a weak sign, if the word looks like a password.
func (sc *scan) maybePassword(kind string, match []int) int {
	v := sc.wordAt(match[1], "")
	text := sc.text[v.start:v.end]
	if possible.admits(text) && (v.quoted || !strings.Contains(sc.text[match[0]:match[1]], "(")) {
		sc.add(kind, match[0], v.start, v.end)
	}
	return max(match[1], v.end-reach)
}

var readsPassword = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^["']? *\| *(?:sudo +-\w*S|(?:sudo ` +
		`+)?(?:(ch)?passwd|smbpasswd|cryptsetup|kinit)\b|[^|;&\n]*(?:--password-stdin|secret create))`)
})

// piped takes what echo hands to a program that reads a password.
func (sc *scan) piped(kind string, match []int) int {
	s := sc.text
	sc.expect(match[1])
	v := sc.wordAt(match[1], "|")
	if reader := readsPassword().FindStringSubmatch(s[v.end:min(len(s), v.end+reach)]); reader != nil {
		if reader[1] != "" { // user:password
			v.start += strings.IndexByte(s[v.start:v.end], ':') + 1
		}
		if !neverSecret(s[v.start:v.end]) {
			sc.spans = append(sc.spans, span{
				start: v.start, end: v.end, lead: match[0], tail: v.end + len(reader[0]), kind: kind,
			})
		}
	}
	return max(match[1], v.end-reach)
}

// literal takes a value of `kubectl create secret`, but not of `create configmap`.
func (sc *scan) literal(kind string, match []int) int {
	before := sc.text[max(0, match[0]-2*reach):match[0]]
	i := strings.LastIndex(before, "create ")
	if i < 0 || !strings.HasPrefix(before[i:], "create secret") || isDescriptiveName(sc.text[match[2]:match[3]]) {
		return match[1]
	}
	return sc.argument(kind, []int{match[0] - len(before) + i, match[1]})
}

// dsn takes the password of user:password@tcp(host).
func (sc *scan) dsn(kind string, match []int) int {
	lead := back(sc.text, match[0], reach, func(c byte) bool { return isVisible(c) && !oneOf(c, "\"'`") })
	if _, password, _ := strings.Cut(sc.text[lead:match[0]], ":"); !neverSecret(password) {
		sc.spans = append(sc.spans, span{
			start: match[0] - len(password), end: match[0], lead: lead, tail: match[1], kind: kind,
		})
	}
	return match[1]
}

// relay takes the password of a line of Postfix's sasl_passwd. The host must begin the line, because a time may end in
// :25 too.
func (sc *scan) relay(kind string, match []int) int {
	s := sc.text
	host := back(s, match[0], reach, func(c byte) bool { return isName(c) || oneOf(c, "[]") })
	if !strings.ContainsAny(s[host:match[0]], ".]") || !sc.beginsLine(host) {
		return match[0] + 1
	}
	sc.add(kind, host, match[2], match[3])
	return match[3]
}

// pgpass takes the password of a line of .pgpass. If the port is *, the host must begin the line, because an ARN has
// such fields too.
func (sc *scan) pgpass(kind string, match []int) int {
	s := sc.text
	host := back(s, match[0], reach, func(c byte) bool { return isName(c) || oneOf(c, "*/") })
	if s[match[2]] == '*' && (!sc.beginsLine(host) || neverSecret(s[match[4]:match[5]])) {
		return match[0] + 1
	}
	sc.add(kind, host, match[4], match[5])
	return match[5]
}
