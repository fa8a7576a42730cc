package redact

import (
	"regexp"
	"strings"
	"sync"
)

// A rule is a pattern that begins with one of its keywords, so that it is tried only where one stands.
type rule struct {
	kind     string
	keywords string // of three bytes or more, in any case; ␣ is a space
	pattern  string
	// take finds the secret from a match, which it gets as regexp gives it, and returns where to go on.
	take func(sc *scan, kind string, match []int) int
}

// reach is the longest match in bytes. A rule's take function follows a longer secret to its end.
const reach = 320

func rules() []rule {
	token := func(kind, keywords, pattern string) rule { return rule{kind, keywords, pattern, (*scan).token} }
	group := func(kind, keywords, pattern string) rule { return rule{kind, keywords, pattern, (*scan).group} }
	return append([]rule{
		{privateKey, "BEGIN", `BEGIN [A-Z0-9 ]{0,40}(?:-----| ----)`, (*scan).armour},
		{privateKey, "END", `END [A-Z0-9 ]{0,30}PRIVATE KEY`, (*scan).armourEnd},
		{privateKey, "Private-Lines", `Private-Lines: \d+`, (*scan).armour},
		{"", "[ambit:", markPattern, (*scan).marked},
		token(privateKey, "AGE-SECRET", `AGE-SECRET-KEY-[A-Z0-9-]{20}`),
		token(privateKey, "LS0tLS1CRUdJTi",
			`LS0tLS1CRUdJTi(?:BSU0EgUFJJVkFURSBLRVk|BQUklWQVRFIEtFW|BFQyBQUklWQVRFIEtFW|`+
				`BPUEVOU1NIIFBSSVZBVEUg)[\w+/=]*`),
		token("aws-key", "AKIA ASIA ABIA ACCA", `(?:AKIA|ASIA|ABIA|ACCA)[A-Z0-9]{16}`),
		token("github-token", "ghp_ gho_ ghu_ ghs_ ghr_ github_pat_", `(?:gh[pousr]|github_pat)_\w{16}`),
		token("gitlab-token", "glpat- gldt- glrt- glptt- glcbt-", `gl(?:pat|dt|rt|ptt|cbt)-[\w.-]{15,}\w`),
		token("slack-token", "xox xapp-", `(?:xox[abeoprs]|xapp)-[\w-]{10}`),
		token("api-key", "sk-", `sk-(?:(?:ant|proj|or|svcacct|admin)-[\w-]{12}|[\w-]{20})`),
		token("stripe-key", "sk_live sk_test rk_live rk_test whsec_", `(?:[sr]k_(?:live|test)|whsec)_\w{12}`),
		token("google-key", "AIza GOCSPX- ya29.", `AIza[\w-]{30}|GOCSPX-[\w-]{20}|ya29\.[\w.-]{20,}\w`),
		token("api-key", "hf_ gsk_ xai- pplx- r8_ npm_", `(?:hf_|gsk_|xai-|pplx-|r8_|npm_)[A-Za-z0-9]{28}`),
		token("api-key",
			"pypi-AgE dckr_pat_ tskey- glsa_ glc_ lin_api_ ntn_ sbp_ shpat_ shpss_ dop_v1_ doo_v1_ sntrys_ nvapi- "+
				"ATATT3",
			`(?:pypi-AgE|dckr_pat_|tskey-|glsa_|glc_|lin_api_|ntn_|sbp_|shpat_|shpss_|do[po]_v1_|sntrys_|nvapi-|`+
				`ATATT3)[\w=-]{20,}`),
		token("vault-token", "hvs. hvb.", `hv[sb]\.[\w-]{20}`),
		token("api-key", "SG.", `SG\.[\w-]{16,40}\.[\w-]{16}`),
		token("jwt", "eyJ", `eyJ(?:[\w-]{8,}\.[\w-]{2,}(?:\.[\w-]*)?|[\w-]{300})`),
		token("discord-token", "MTA MTE MTI MTM MTQ MTU MTY ODA ODE ODI ODM OTA OTE OTI OTM",
			`[MO][\w-]{23,27}\.[\w-]{6}\.[\w-]{25}`),
		group("telegram-token", ":AA", `:(AA[\w-]{32,34})(?:[^\w-]|$)`),
		group("webhook", "hooks.slack.com/ /api/webhooks/",
			`(?:hooks\.slack\.com/[a-z]+/|/api/webhooks/\d+/)([\w/-]{20,})`),
		group("secret", "?code= &code= signature=", `(?:[?&]code|[Ss]ignature)=(\w[\w%~+/-]{19}[\w.%~+/=-]*)`),
		{"password-hash",
			"$1$ $2a$ $2b$ $2y$ $5$ $6$ $7$ $y$ $gy$ $apr1$ $argon2 $sha1$ $pbkdf2 {SSHA {SHA} SCRAM-SHA-256$",
			`(?:\$(?:[1567y]|2[aby]|gy|apr1|argon2i?d?|sha1|pbkdf2[\w-]*)\$|\{S?SHA\d*\}|` +
				`SCRAM-SHA-256\$)(?:[\w./+=,$-]|:[\w+/]{20})*[\w./+=]{16}[\w./+=$-]*(?::[\w+/]{43}=)?`, (*scan).hash},
		{"password", `:// :\/\/`, `:(?://|\\/\\/)`, (*scan).userinfo},
		{
			"authorization", "authorization",
			`(?i)authorization\\?["']?\]?[ \t]*(?:=>|[:=,]|[ \t])[ \t]*\[?\\?["']?` +
				`(?:(bearer|basic|token|bot|digest|negotiate|ntlm|apikey|api-key|key|splunk|ssws|` +
				`oauth)[ \t]+)?`, (*scan).authorization,
		},
		{"authorization", "bearer", `(?i)(bearer)[ \t]+`, (*scan).authorization},
		{"cookie", "cookie", `(?i)cookie\\?"?: ?\\?"?[\w.-]+=`, (*scan).cookies},
		{"secret",
			"pass pwd kennwort secret token key credential auth psk salt _pw .pw tpw dpw sig= community cookie " +
				"sessid sessionid session_id",
			`(?i)(pass(?:word|wd|phrase|code|wort)?|pwd|kennwort|secret|token|key|credentials?|auth(?:tok\b)?|psk|` +
				`salt|[_.td]pw|sig|community|cookie|sess(?:ion_?)?id)([\w.-]{0,30})(?:\\*["'])?\]?` +
				`([ \t]*(?:=>|:=|:: |[:=>,])|[ \t]|\r?\n|%3D|%22%3A%22|\\x22: ?\\x22|&quot;: ?&quot;)`,
			(*scan).assignment},
		{"secret", "data stringData", `(?:data|stringData)"?: ?(?:\{|\r?\n)`, (*scan).manifest},
	}, programRules()...)
}

// A scan is what has been found in one text.
type scan struct {
	text    string
	spans   []span
	secrets int      // how many of spans precede the personal data, which shows anywhere and so is not remembered
	open    int      // where a value begins that more text could still change
	public  [][2]int // certificates and the like, whose lines look like a key's
	keyEnd  int      // of the last private key
	lineTo  int      // see lineEnd
	lineAt  int
	depth   int // how many times the text was decoded

	secretKind *bool // see hasSecretKind
}

// builtIn finds what needs no configuration.
func (sc *scan) builtIn() {
	builtIn().run(sc)
	sc.encoded()
}

func (sc *scan) add(kind string, lead, start, end int) {
	if start < end {
		sc.spans = append(sc.spans, span{start: start, end: end, lead: lead, tail: end, kind: kind})
	}
}

// lineEnd remembers its last answer, so that many matches in one long line cost one search.
func (sc *scan) lineEnd(i int) int {
	if i < sc.lineAt || i >= sc.lineTo {
		sc.lineAt, sc.lineTo = i, forward(sc.text, i, inLine)
	}
	return sc.lineTo
}

// expect notes that a value may follow at i.
func (sc *scan) expect(i int) {
	if sc.lineEnd(i) == len(sc.text) {
		sc.open = min(sc.open, i)
	}
}

type compiled struct {
	rule
	index    int
	anchored func() *regexp.Regexp
}

type keyword struct {
	text string
	rule *compiled
}

// A matcher finds the keywords of all rules in one pass, by their first three bytes.
type matcher struct {
	count    int
	filter   [1 << 15]uint8 // an index into keywords, or 0
	keywords [][]keyword
}

// shift takes five bits of each byte, which makes no difference between the cases.
func shift(h uint32, c byte) uint32 { return (h<<5 | uint32(c&31)) & (1<<15 - 1) }

var builtIn = sync.OnceValue(func() *matcher {
	m := &matcher{keywords: make([][]keyword, 1)}
	for _, r := range rules() {
		c := &compiled{
			r, m.count, sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^(?:` + r.pattern + `)`) }),
		}
		m.count++
		for word := range strings.FieldsSeq(r.keywords) {
			word = strings.ReplaceAll(word, "␣", " ")
			h := shift(shift(shift(0, word[0]), word[1]), word[2])
			if m.filter[h] == 0 {
				m.filter[h], m.keywords = uint8(len(m.keywords)), append(m.keywords, nil)
			}
			m.keywords[m.filter[h]] = append(m.keywords[m.filter[h]], keyword{word, c})
		}
	}
	return m
})

func (m *matcher) run(sc *scan) {
	s, resume := sc.text, make([]int, m.count)
	var h uint32
	for i := range len(s) {
		if h = shift(h, s[i]); m.filter[h] != 0 && i >= 2 {
			m.try(sc, m.keywords[m.filter[h]], i-2, resume)
		}
	}
}

func (m *matcher) try(sc *scan, keywords []keyword, i int, resume []int) {
	s := sc.text
	for _, k := range keywords {
		if i < resume[k.rule.index] || !strings.EqualFold(s[i:min(len(s), i+len(k.text))], k.text) {
			continue
		}
		match := k.rule.anchored().FindStringSubmatchIndex(s[i:min(len(s), i+reach)])
		if match == nil {
			continue
		}
		for j := range match {
			if match[j] >= 0 {
				match[j] += i
			}
		}
		resume[k.rule.index] = k.rule.take(sc, k.rule.kind, match)
	}
}

// token takes a secret that shows by its own form.
func (sc *scan) token(kind string, match []int) int {
	s, start, end := sc.text, match[0], match[1]
	if !startsWord(s, start) {
		return start + 1
	}
	end = forward(s, end, isWord)
	switch kind {
	case "jwt":
		for at(s, end) == '.' && isWord(at(s, end+1)) {
			end = forward(s, end+1, isWord)
		}
	case privateKey:
		end = forward(s, end, isPadded)
	}
	// Host names, packages and SSH key types begin with "sk-" too.
	value := s[start:end]
	if strings.HasPrefix(value, "sk-") &&
		(at(s, end) == '@' || !mixOf(value).upper && longestPart(value) < 16 && !strings.HasPrefix(value, "sk-ant-") &&
			!strings.HasPrefix(value, "sk-proj-")) {
		return end
	}
	sc.add(kind, start, start, end)
	return end
}

func longestPart(s string) (n int) {
	for part := range strings.SplitSeq(s, "-") {
		n = max(n, len(part))
	}
	return n
}

func (sc *scan) group(kind string, match []int) int {
	sc.add(kind, match[0], match[2], match[3])
	return match[3]
}

func (sc *scan) hash(kind string, match []int) int {
	sc.add(kind, match[0], match[0], match[1])
	return match[1]
}

func (sc *scan) custom(re *regexp.Regexp) {
	group := max(0, re.SubexpIndex("secret"))
	for _, match := range re.FindAllStringSubmatchIndex(sc.text, -1) {
		if start, end := match[2*group], match[2*group+1]; start < end {
			sc.spans = append(sc.spans, span{start: start, end: end, lead: match[0], tail: match[1], kind: "custom"})
		}
	}
}
