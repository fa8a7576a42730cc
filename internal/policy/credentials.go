package policy

import (
	"path"
	"slices"
	"strings"
)

// credentialStores are the ends of paths. One that ends in a slash is a folder, and one that begins with "/" or
// "~/" counts only there.
const credentialStores = `
	.ssh/ id_rsa id_dsa id_ecdsa id_ed25519 /etc/ssh/ssh_host_
	/etc/shadow /etc/gshadow /etc/security/opasswd /var/backups/shadow /var/backups/gshadow /etc/krb5.keytab
	/etc/ssl/private/ /etc/pki/tls/private/ /etc/mysql/debian.cnf /run/secrets/
	.aws/credentials .aws/sso/cache/ .aws/cli/cache/ .azure/ .config/gcloud/ .oci/ .kube/config .s3cfg .boto
	.docker/config.json containers/auth.json .config/rclone/rclone.conf
	.terraform.d/credentials .vault-token .gnupg/private-keys-v1.d/ .gnupg/secring.gpg .password-store/
	.local/share/keyrings/ .config/sops/age/ .cache/huggingface/token
	.git-credentials .config/git/credentials .config/gh/hosts.yml .config/glab-cli/config.yml
	.netrc .authinfo .pgpass .my.cnf .mylogin.cnf .smbcredentials chap-secrets pap-secrets sasl_passwd ipsec.secrets
	.local/share/ambit/auth.json .local/share/ambit/mcp-auth.json .local/share/ambit/hub/enrolment.json
	.local/share/opencode/auth.json .local/share/opencode/mcp-auth.json .local/share/opencode/opencode.db
	.claude/.credentials.json .codex/auth.json
	~/.npmrc ~/.pypirc ~/.cargo/credentials ~/.gem/credentials ~/.m2/settings.xml`

// histories are written as credentialStores are. Hidden files with "history" in their names count too.
const histories = `
	.histfile .dbshell .bash_sessions/ .zsh_sessions/ fish/fish_history .local/share/atuin/ .mongodb/mongosh/
	.config/nushell/history .ipython/profile_default/history.sqlite .config/pgcli/history
	.local/state/bash/history .local/state/zsh/history`

const (
	// backupWords mark a copy of a folder, as in ".ssh.old".
	backupWords = "bak bk bkp backup old orig original save saved copy prev tmp"
	// sampleWords mark a file that is named after a secret and holds none, as in "id_rsa.pub".
	sampleWords = "pub example sample template tmpl"
	// publicSSHFiles are the files of ~/.ssh that hold no secret.
	publicSSHFiles = "*.pub config known_hosts* authorized_keys*"
)

// A store is one entry of those lists.
type store struct {
	pattern string // as a rule would spell it
	above   string // what must come before the last name
	rooted  bool   // above is all that comes before it
	name    string // the last name
	folder  bool
}

// A storeIndex finds stores by the stem of their last name, so that a path costs one look-up for each name in it.
type storeIndex map[string][]store

func parseStores(list, home string) (stores []store) {
	for entry := range strings.FieldsSeq(list) {
		s := store{pattern: entry, rooted: entry[0] == '/' || entry[0] == '~'}
		if !s.rooted {
			s.pattern, entry = "*/"+entry, "/"+entry
		} else if entry[0] == '~' {
			entry = path.Join(home, entry[1:])
		}
		s.pattern += "*"
		entry, s.folder = strings.CutSuffix(entry, "/")
		s.above, s.name = path.Split(entry)
		stores = append(stores, s)
	}
	return stores
}

// indexStores also takes in where the user's own stores lead, as a dotfile manager makes links of them.
func indexStores(home string, resolve func(string) string) storeIndex {
	index := storeIndex{}
	add := func(s store) { index[stem(s.name)] = append(index[stem(s.name)], s) }
	for _, s := range parseStores(credentialStores+histories, home) {
		add(s)
		usual := s.above + s.name
		if !s.rooted {
			usual = path.Join(home, usual)
		}
		// A history is often turned off with a link to /dev/null.
		if target := resolve(usual); target != usual && target != "/dev/null" {
			s.above, s.name = path.Split(target)
			s.rooted = true
			add(s)
		}
	}
	return index
}

// find returns the pattern of the store that the file name is, is in, or is a backup of. It is "" if there is none.
func (index storeIndex) find(name string) string {
	for start := 1; start < len(name); {
		part, _, deeper := strings.Cut(name[start:], "/")
		for _, s := range index[stem(part)] {
			if s.folder == deeper && s.isAt(name[:start], part) && !s.isPublicFile(name) {
				return s.pattern
			}
		}
		if !deeper && isHiddenHistory(part) {
			return "*/.*history*"
		}
		start += len(part) + 1
	}
	return ""
}

// isAt reports whether part, in the folder above, is s or a copy of it.
func (s store) isAt(above, part string) bool {
	suffix, ok := cutName(part, s.name)
	if !ok || s.folder && !isBackupSuffix(suffix) {
		return false
	}
	want, have := strings.Split(s.above, "/"), strings.Split(above, "/")
	if len(have) < len(want) || s.rooted && len(have) > len(want) {
		return false
	}
	return slices.EqualFunc(have[len(have)-len(want)+1:], want[1:], func(folder, name string) bool {
		suffix, ok := strings.CutPrefix(folder, name)
		return ok && isBackupSuffix(suffix)
	})
}

// cutName returns what follows name in part, if part is name or begins as a copy of it would. Emacs puts "#" or
// ".#" before a name, and Vim a dot. People add anything, but not straight after a letter.
func cutName(part, name string) (suffix string, ok bool) {
	suffix, ok = strings.CutPrefix(strings.TrimPrefix(strings.TrimPrefix(part, ".#"), "#"), name)
	if !ok && strings.HasPrefix(part, ".") {
		suffix, ok = strings.CutPrefix(part[1:], name)
	}
	return suffix, ok && (suffix == "" || !isLetter(rune(suffix[0])) || strings.HasSuffix(name, "_"))
}

// isBackupSuffix reports whether a folder with that after its name is the folder or a copy. The test is stricter
// than for files, because ".azure-pipelines" is no copy of ".azure".
func isBackupSuffix(suffix string) bool {
	return !strings.ContainsFunc(suffix, isLetter) || hasWord(suffix, backupWords)
}

func isHiddenHistory(base string) bool {
	base = strings.TrimPrefix(base, "#")
	if !strings.HasPrefix(base, ".") {
		return false
	}
	kind, _, _ := strings.Cut(base[1:], ".") // so that ".git.history.md" is none
	return strings.Contains(kind, "history")
}

// isEnvCopy reports a backup of a file that "*.env" matches, such as ".env~" or "#prod.env#".
func isEnvCopy(name string) bool {
	_, suffix, found := strings.Cut(path.Base(name), ".env")
	// The default rules decide "*.env" and "*.env.*".
	return found && suffix != "" && suffix[0] != '.' && !isLetter(rune(suffix[0])) && !isSample(name)
}

// isPublicFile reports whether name is a file in s, or named after s, that holds no secret.
func (s store) isPublicFile(name string) bool {
	if s.folder {
		return s.pattern == "*/.ssh/*" && isPublicSSHFile(name)
	}
	return isSample(name)
}

func isSample(name string) bool {
	all := words(path.Ext(name))
	return len(all) > 0 && hasWord(all[len(all)-1], sampleWords)
}

func isPublicSSHFile(name string) bool {
	matches := func(pattern string) bool { return glob(pattern, path.Base(name)) }
	return slices.ContainsFunc(strings.Fields(publicSSHFiles), matches)
}

// stem is the first run of letters in a name, which a backup keeps.
func stem(name string) string {
	name = strings.TrimLeft(name, ".#")
	for i := range len(name) {
		if !isLetter(rune(name[i])) {
			return name[:i]
		}
	}
	return name
}

func isLetter(r rune) bool { return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' }

func words(text string) []string {
	return strings.FieldsFunc(strings.ToLower(text), func(r rune) bool { return !isLetter(r) })
}

func hasWord(text, list string) bool {
	listed := strings.Fields(list)
	return slices.ContainsFunc(words(text), func(word string) bool { return slices.Contains(listed, word) })
}
