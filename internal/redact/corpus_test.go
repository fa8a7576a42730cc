package redact

import (
	"crypto/ed25519"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
	"unicode/utf8"
)

const (
	capitals = "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
	alnum    = capitals + "abcdefghijklmnopqrstuvwxyz"
	hexes    = "0123456789abcdef"
)

type maker struct{ *rand.Rand }

func newMaker(seed uint64) maker { return maker{rand.New(rand.NewPCG(seed, 1))} }

func (m maker) text(set string, n int) string {
	b := make([]byte, n)
	for i := range b {
		b[i] = set[m.IntN(len(set))]
	}
	return string(b)
}

func (m maker) bytes(n int) []byte {
	b := make([]byte, n)
	for i := range b {
		b[i] = byte(m.IntN(256))
	}
	return b
}

// A plant is a text, and the parts of it that must not come through.
type plant struct {
	class, text string
	secrets     []string
}

func in(class, secret string, settings ...string) (plants []plant) {
	for _, setting := range settings {
		plants = append(plants, plant{class, strings.ReplaceAll(setting, "§", secret), []string{secret}})
	}
	return plants
}

func (m maker) plants() (plants []plant) {
	a := func(n int) string { return m.text(alnum, n) }
	for _, token := range []string{
		"AKIA" + m.text(capitals, 16), "ghp_" + a(36), "github_pat_" + a(22) + "_" + a(59),
		"glpat-" + a(20), "xoxb-1234567890-" + a(24),
		"sk-" + a(48), "sk-" + m.text(hexes, 32), "sk-ant-api03-" + a(90), "sk-proj-" + a(120),
		"sk_live_" + a(24), "AIza" + a(35), "hf_" + a(34), "npm_" + a(36),
		"hvs." + a(90), "SG." + a(22) + "." + a(43), "eyJ" + a(33) + ".eyJ" + a(400) + "." + a(43),
		"MTI" + a(23) + "." + a(6) + "." + a(38),
		"dop_v1_" + m.text(hexes, 64), "tskey-auth-" + a(12) + "-" + a(32), "AGE-SECRET-KEY-1" + m.text(capitals, 58),
	} {
		plants = append(plants, in("tokens", token, "§", "Jan  5 10:00:01 web app[7]: using § for the upload\n",
			`{"msg":"got\n§\n"}`, "GET /x?t=§&page=2", "\x1b[31m§\x1b[0m")...)
	}
	plants = append(plants, in("tokens", "AA"+a(33), "https://api.telegram.org/bot123456789:§/getMe")...)
	plants = append(plants, in("tokens", "T0001/B0002/"+a(24), "url: https://hooks.slack.com/services/§\n")...)
	plants = append(plants, in("headers", a(32), "Authorization: Bearer §\r\n", "> authorization: Basic §",
		`curl -H "Authorization: token §" x`, `{"Authorization":"Bearer §"}`,
		`proxy_set_header Authorization "Basic §";`, "X-Api-Key: §", "Cookie: theme=dark; sid=§; x=1",
		"PRIVATE-TOKEN: §", "Authorization: §")...)
	for _, password := range []string{a(9) + "7x", "hunter2", "Tr0ub4dor!" + a(4), "swordfish"} {
		plants = append(plants, in("URLs", password, "postgres://app:§@db:5432/app",
			"DATABASE_URL=mysql://root:§@10.0.0.5/x\n", `"redis:\/\/:§@cache"`,
			"jdbc:postgresql://db/app?user=a&password=§&ssl=true")...)
		plants = append(plants, in("assignments", password, "DB_PASSWORD=§\n", "12: export PGPASSWORD='§'\n",
			"app/.env:3: SMTP_PASS=§\n", "+  password: § # old\n", `{"user":"a","password":"§"}`,
			`{"log":"{\"password\":\"§\"}"}`, "[client]\r\npassword = §\r\n", "spring.datasource.password=§",
			"root 12 mysqld --user=a --password=§ --port=1", "x --password § --verbose", "mysql -u root -p§ app",
			"sshpass -p § ssh a", "curl -s -u admin:§ https://a", "define('DB_PASSWORD', '§');",
			"'password' => '§',", "<password>§</password>", "Server=a;Password=§;Pooling=true",
			"machine a login b password §\n", "requirepass §\n", "CREATE USER a IDENTIFIED BY '§';",
			"ALTER ROLE a WITH PASSWORD '§';", "- name: DB_PASSWORD\n  value: §\n",
			"4: password: |\n5:   §\n6: user: a", "db:5432:app:app:§\n", `Environment="DB_PASSWORD=§"`,
			`["A=1","MYSQL_ROOT_PASSWORD=§"]`, "A=1␀DB_PASSWORD=§␀B=2", "client_secret: §\n", "rootpw §\n",
			"DB_PASSWORD: ${DB:-§}\n", "PASSWORD := §\n", "level=info password=§ user=a")...)
	}
	plants = append(plants, in("URLs", "p@ss/w#rd"+a(5), "amqp://a:§@mq/vhost")...)
	plants = append(plants,
		in("assignments", "correct horse "+a(6), "password: §\n", `PASSWORD="§"`, "passphrase = §\n")...)
	plants = append(plants, in("assignments", m.text(alnum+"/+", 38)+
		"7Q", "aws_secret_access_key = §\n", "PrivateKey = §=\n", "SECRET_KEY_BASE=§", `"auth": "§"`,
		"//r/:_authToken=§", "apiKey: §", "STRIPE_KEY=§", "    client-key-data: §\n")...)
	plants = append(plants, in("hashes", a(16)+"$"+
		m.text(alnum+"./", 86), "root:$6$§:19000:0:99999:7:::", "a:$y$j9T$§:1::",
		"admin:$apr1$§\n", "$argon2id$v=19$m=65536,t=3,p=4$§")...)
	return slices.Concat(plants, m.keys(), m.onServers(), m.encoded())
}

func (m maker) onServers() []plant {
	password := "Xy" + m.text(alnum, 7) + "42"
	return slices.Concat(
		in("assignments", password, `["redis-cli", "-a", "§", "ping"]`, `["mysqladmin", "ping", "-p§"]`,
			"4: \"--requirepass\",\n5: \"§\"", "  - --password\n  - §\n",
			"mongosh -u a -p § admin", "mongo db -u a -p §", "ldapsearch -x -w § -b dc=a", "smbclient //a/b -U bob%§",
			"sqlplus system/§@orcl", "sqlcmd -U sa -P '§'", "snmpwalk -v2c -c § sw1",
			"snmpget -A a1234567 -X § sw1", "lftp -u bob,§ a", "htpasswd -b -c f bob §", "htpasswd -nbB bob §",
			"7z a -p§ a.7z", "unzip -P § a.zip", "rabbitmqctl add_user a §",
			"mc alias set m http://m a §", "etcdctl --user root:§ get", "az login --service-principal -u a -p §",
			"ssh-keygen -N '§'", "xfreerdp /u:a /p:§",
			"echo 'bob:§' | chpasswd", "echo § | sudo -S id", "printf %s § | docker login --password-stdin",
			"chpasswd <<< 'bob:§'",
			"kubectl create secret generic a --from-literal=b=c --from-literal=smtp=§", "*:*:*:postgres:§\n",
			"+db:*:app:app:§\n", "rocommunity § 10.0.0.0/8", "com2sec a default §",
			`createUser a SHA "§" AES`, `createUser a SHA b AES §`, "stats auth a:§", "user a on >§ ~*",
			"[smtp.example.org]:587 a@example.org:§\n", "a:{PLAIN}§::", "SetCredential=db:§",
			"REDISCLI_AUTH=§", "rid=1 credentials=§ type=a", "ldap_default_authtok = §",
			"userPassword:: §", "Kennwort: §", "app:§@tcp(db)/app", "jdbc:oracle:thin:a/§@db",
			`new PDO('mysql:host=a', 'b', '§')`, `smtp.login("a", "§")`, "CREATE USER a IDENTIFIED BY §;",
			`"AUTH" "§"`, "| password | § |", `<property name="db.password">§</property>`,
			"\"db_password\": {\n  \"value\": \"§\"", "variable \"db_password\" {\n  default = \"§\"",
			"\"override_special\": null,\n  \"result\": \"§\"",
			"password is generated for root@localhost: §", "a/b.yml:9:password: |\na/b.yml-10-  §\n",
			"+password: |\n+  §\n", "cqlsh -u a -p § db", "ldap.bind.pw=§",
			"VALUES (1,'smtp_password','§');", "stringData:\n  a: b\n  smtp: §\n"),
		in("assignments", "correct horse "+password, `Environment="DB_PASS=§"`, `    "ADMIN_PASSWORD=§",`),
		in("assignments", m.text(alnum+" !{}<>`$", 64), "define('NONCE_SALT', '§');"),
		in("URLs", password+m.text(alnum, 20), "/cb?code=§&state=a", "/a?X-Amz-Signature=§", "/a;jsessionid=§ HTTP",
			"?next=%2F%3Faccess_token%3D§%26a", `{\x22password\x22:\x22§\x22}`),
		in("headers", password+m.text(alnum, 20), "proxy_set_header X-Api-Key §;"),
		in("hashes", m.text(hexes, 32), `"app" "md5§"`),
		in("hashes", m.text(alnum, 43), "SCRAM-SHA-256$4096:"+m.text(alnum, 22)+"==$"+m.text(alnum, 43)+"=:§="))
}

func (m maker) encoded() (plants []plant) {
	encode := func(s string) string { return base64.StdEncoding.EncodeToString([]byte(s)) }
	password := "Xy" + m.text(alnum, 7) + "42"
	key := string(pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: m.bytes(121)}))
	for _, text := range []string{
		"ghp_" + m.text(alnum, 36), "postgres://app:" + password + "@db/app",
		`{"auths":{"r":{"auth":"` + encode("bob:"+password) + `"}}}`, "# ours\n" + key,
	} {
		plants = append(plants, in("base64", encode(text), "§", "CONFIG=§\n", `{"user_data": "§"}`)...)
	}
	rows := regexp.MustCompile(`.{1,76}`).FindAllString(encode(key), -1)
	plants = append(plants, plant{"base64", strings.Join(rows, "\n") + "\n", rows},
		plant{"base64", "7: " + strings.Join(rows, "\n8: "), rows})
	plants = append(plants, in("base64", encode(password), "data:\n  a: YQ==\n  smtp: §\nkind: Secret",
		`{"data":{"a":"YQ==","smtp":"§"}}`, "3:   \"data\": {\n4:     \"smtp\": \"§\"\n")...)
	return append(plants, in("base64", encode("\xff"+string(m.bytes(31))), "kind: Secret\ndata:\n  seed: §\n")...)
}

func (m maker) keys() (plants []plant) {
	der, _ := x509.MarshalPKCS8PrivateKey(ed25519.NewKeyFromSeed(m.bytes(32)))
	openssh := regexp.MustCompile(`.{1,70}`).FindAllString(base64.StdEncoding.EncodeToString(m.bytes(399)), -1)
	for _, key := range []string{
		string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})),
		string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: m.bytes(1192)})),
		"-----BEGIN OPENSSH PRIVATE KEY-----\n" + strings.Join(openssh, "\n") + "\n-----END OPENSSH PRIVATE KEY-----\n",
	} {
		lines := strings.Split(strings.TrimSpace(key), "\n")
		body := lines[1 : len(lines)-1]
		each := func(format string) (text string) {
			for i, line := range lines {
				text += fmt.Sprintf(format+"\n", i+1, line)
			}
			return text
		}
		escaped, _ := json.Marshal(key)
		twice, _ := json.Marshal(string(escaped))
		for _, text := range []string{
			key, each("%d: %s"), each("ssl/a.key:%d: %s"), each("a.key-%d-%s"), each("+%[2]s"),
			each("-%[2]s"), each("%6d\t%s"), each("    %[2]s\r"), each(`  "%[2]s\n" +`),
			each("Jan 5 10:00:%02d web app[7]: %s"), `{"private_key": ` + string(escaped) + "}",
			string(twice), strings.Join(lines, " "), strings.Join(lines, "#012"),
			strings.Join(lines[1:], "\n"), strings.Join(lines[:len(lines)-1], "\n"), strings.Join(body, "\n"),
		} {
			plants = append(plants, plant{"private keys", text, body})
		}
	}
	return plants
}

// leaks reports whether out has a secret, or eight bytes in a row of one.
func (p plant) leaks(out string) bool {
	for _, secret := range p.secrets {
		for i, n := 0, min(8, len(secret)); i+n <= len(secret); i++ {
			if part := secret[i : i+n]; strings.Contains(out, part) && n > 4 {
				return true
			}
		}
	}
	return false
}

type sample struct{ path, text string }

// system reads text files that anyone on this machine may read.
func system(root string, budget int) (samples []sample) {
	_ = filepath.WalkDir(root, func(path string, d fs.DirEntry, _ error) error {
		if d == nil || budget <= 0 {
			return fs.SkipAll
		}
		info, err := d.Info()
		if err == nil && d.IsDir() && info.Mode()&0o005 != 0o005 {
			return fs.SkipDir
		}
		if err == nil && info.Mode().IsRegular() && info.Mode()&0o004 != 0 && info.Size() < 2<<20 &&
			(root != "/usr/share/doc" || strings.Contains(path, "example")) {
			data, _ := os.ReadFile(path)
			if len(data) > 0 && utf8.Valid(data) && !strings.Contains(string(data), "\x00") {
				samples, budget = append(samples, sample{path, string(data)}), budget-len(data)
			}
		}
		return nil
	})
	return samples
}

func must(t testing.TB, o Options) *Redactor {
	t.Helper()
	r, err := New(o)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

// TestPlantedSecretsAreCaught generates the secrets anew with each of 20 seeds, half of them between lines of this
// machine's logs. It logs the counts of each kind.
func TestPlantedSecretsAreCaught(t *testing.T) {
	planted, missed := map[string]int{}, map[string]int{}
	logs := system("/var/log", 1<<20)
	for seed := range uint64(20) {
		m := newMaker(seed)
		for _, p := range m.plants() {
			text := p.text
			if len(logs) > 0 && seed%2 == 1 {
				around := logs[m.IntN(len(logs))].text
				around = around[:strings.LastIndexByte(around[:min(len(around), 600)], '\n')+1]
				text = around + text + "\n" + around
			}
			r := must(t, Options{})
			out, n := r.Text(text)
			if planted[p.class]++; p.leaks(out) || n == 0 {
				missed[p.class]++
				redacted, _ := r.Text(p.text)
				t.Errorf("seed %d: %.300q", seed, redacted)
			}
			if again, n := r.Text(out); again != out || n != 0 {
				t.Errorf("a second pass changes %.300q", p.text)
			}
			if back, err := r.Restore(out, text); back != text {
				t.Errorf("%.300q is not restored: %v", p.text, err)
			}
		}
	}
	t.Logf("planted %v, missed %v", planted, missed)
}

// TestSystemFiles counts every replacement in this machine's files as a false alarm. It shows no value.
// Besides sample passwords and keys, they are mostly program text, and base64 lines as wide as a key's.
func TestSystemFiles(t *testing.T) {
	allLines, allChanged := 0, 0
	for _, root := range []string{"/var/log", "/etc", "/usr/share/doc"} {
		samples, lines, size, changed := system(root, 8<<20), 0, 0, 0
		for _, s := range samples {
			r := must(t, Options{})
			spans := r.complete(s.text, r.detect(s.text).spans)
			lines, size, changed = lines+strings.Count(s.text, "\n"), size+len(s.text), changed+len(spans)
			for _, p := range spans[:min(len(spans), 3)] {
				t.Logf("%s:%d: %s, of %d in the file", s.path, 1+
					strings.Count(s.text[:p.start], "\n"), p.kind, len(spans))
			}
		}
		t.Logf("%s: %d files, %d bytes, %d lines, %d replacements", root, len(samples), size, lines, changed)
		allLines, allChanged = allLines+lines, allChanged+changed
	}
	if allChanged*100 > allLines {
		t.Errorf("%d replacements in %d lines", allChanged, allLines)
	}
}

var separately = sync.OnceValue(func() (patterns []*regexp.Regexp) {
	for _, r := range rules() {
		patterns = append(patterns, regexp.MustCompile(r.pattern))
	}
	return patterns
})

// BenchmarkAgainstOneByOne sets all of Text against merely finding the same patterns' matches, one pattern after
// another.
func BenchmarkAgainstOneByOne(b *testing.B) {
	var corpus strings.Builder
	for _, root := range []string{"/var/log", "/etc"} {
		for _, s := range system(root, 512<<10) {
			corpus.WriteString(s.text)
		}
	}
	for i, p := range newMaker(1).plants() {
		if i%5 == 0 {
			corpus.WriteString(p.text + "\n")
		}
	}
	text, patterns := corpus.String(), separately()
	must(b, Options{}).Text(text)
	var ours, theirs time.Duration
	for b.Loop() {
		start := time.Now()
		must(b, Options{}).Text(text)
		ours += time.Since(start)
		start = time.Now()
		for _, re := range patterns {
			re.FindAllStringSubmatchIndex(text, -1)
		}
		theirs += time.Since(start)
	}
	b.ReportMetric(float64(theirs)/float64(ours), "times-faster")
	b.ReportMetric(float64(len(text)*b.N)/1e6/ours.Seconds(), "MB/s")
	b.ReportMetric(float64(len(text)), "bytes")
}

// BenchmarkHostile reports how the time grows for four times the input, which should be about 4.
func BenchmarkHostile(b *testing.B) {
	for _, unit := range []string{
		"password=", "key=", `token="`, "key:a ", "eyJ-", "://a:", "-----BEGIN PRIVATE KEY-----", "END PRIVATE KEY\n",
		"A", "mysql ", "bearer ", "cookie: a=", "1 ", "a@", "pass: |\n", "$6$", "key ", "--key=a,", "data:\n ", "echo ",
		"echo \"", "QUFB", "@tcp(", ":*:", "login(", `"key=`, "key%3D",
		"--from-literal=a=", "-U a%", `stringData:{"a":b ;`,
	} {
		b.Run(unit, func(b *testing.B) {
			var took [2]time.Duration
			for b.Loop() {
				for i, size := range []int{32 << 10, 128 << 10} {
					text, start := strings.Repeat(unit, size/len(unit)), time.Now()
					must(b, Options{Personal: true}).Text(text)
					took[i] += time.Since(start)
				}
			}
			b.ReportMetric(float64(took[1])/float64(took[0]), "growth")
		})
	}
}
