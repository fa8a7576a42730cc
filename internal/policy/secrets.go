package policy

import (
	"io/fs"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"ambit/internal/host/files/fspath"
	"ambit/internal/policy/effect"
)

// A Disk tells the policy who may read a file. It is asked only where the answer could change a verdict.
type Disk interface {
	// Stat describes the file itself, not what it links to.
	Stat(name string) (stat FileStat, exists bool)
	// Mine reports whether the file belongs to the user that ambit runs as.
	Mine(name string) bool
	// Made reports whether the command that makes the request made the file.
	Made(name string) bool
}

// A FileStat is what makes a file private.
type FileStat struct {
	Mode  fs.FileMode
	Empty bool
}

// The conditions of the rules for secrets, worded for display.
const (
	credentialStore Condition = "a credential store or a history, or a backup of one"
	processMemory   Condition = "a process's environment or memory"
	envCopy         Condition = "a backup of an env file"
	privateFile     Condition = "a private file"
	privateHistory  Condition = "git's copies of private files"
	keyHolder       Condition = "a socket that lends your keys or logins"
)

const memoryFiles = "/proc/*/environ /proc/*/mem /proc/kcore /dev/mem /dev/kmem"

// A secrecy says how much it takes to read a file.
type secrecy uint8

const (
	noSecret     secrecy = iota
	anyAnswer            // It asks even in a command that is allowed to run.
	personAnswer         // As anyAnswer, and --auto does not answer for it.
)

// guardSecret revises the verdict on a read, so that a secret asks unless a rule of the user's allows it. Nothing
// that lets a command run lifts that ask, and an answer to it holds for that file alone.
func (p *Policy) guardSecret(v Verdict) (Verdict, secrecy) {
	if v.Action == Deny || v.Request.Folder || v.Request.Scratch {
		return v, noSecret
	}
	r := v.Request
	secret, found := p.secretRule(&r)
	if !found {
		return v, noSecret
	}
	needs := anyAnswer
	if secret.When == credentialStore || secret.When == processMemory || secret.When == privateHistory {
		needs = personAnswer
	}
	v = p.judge(&query{Request: &r, access: effect.Read})
	switch {
	case v.Action == Deny:
		return v, needs
	case v.builtIn:
		v.Action, v.Rule, v.Layer = Ask, secret, defaultsName
	case v.Action == Ask:
		v.Note = "it is " + string(secret.When)
	case v.Rule.CatchAll():
		return v, needs
	default:
		return v, anyAnswer // a rule names it
	}
	v.strictAsk = true
	v.PersonOnly = v.PersonOnly || needs == personAnswer
	return v, needs
}

// Secret reports whether the ask v is about reading a file that is, or may be, a secret.
func (v Verdict) Secret() bool { return v.strictAsk && v.Request.Permission == effect.Read }

// keySockets are those of SSH and GnuPG agents, and of SSH connections that are already logged in.
const keySockets = `*/ssh-*/agent.* */ssh-agent* */openssh_agent */keyring/ssh */gcr/ssh */S.gpg-agent*
	*/.1password/agent.sock */.ssh/* */.ansible/cp/*`

// guardKeySocket revises the built-in ask about a connection to a socket that is as good as a key. Only an answer about
// that socket then lifts it, and not one about all of a command's connections.
func (p *Policy) guardKeySocket(v Verdict) Verdict {
	socket, local := strings.CutPrefix(v.Request.Resource, "unix:")
	if !local || v.Action != Ask || !v.builtIn || v.Request.Scratch || v.Request.Listens {
		return v
	}
	for _, pattern := range append(strings.Fields(keySockets), p.site.SSHAgent) {
		if glob(pattern, socket) {
			v.Rule, v.strictAsk = builtIn(effect.Network, "unix:"+pattern, Ask).when(keyHolder), true
			break
		}
	}
	return v
}

// guardOutside revises the external_directory verdict on a secret. The user's catch-alls hold for it even
// among the files that programs need.
func (p *Policy) guardOutside(v Verdict, r Request, needs secrecy) Verdict {
	r.TrustLevel = NoCommand
	if strict := p.decideExternal(&r, effect.Read); !strict.builtIn && strict.Action > v.Action {
		strict.Request = v.Request
		v = strict
	}
	v.PersonOnly = v.PersonOnly || v.Action == Ask && needs == personAnswer
	return v
}

// secretRule returns the built-in rule that makes the file a secret.
func (p *Policy) secretRule(r *Request) (rule Rule, found bool) {
	rule, found = p.secretByName(r.Resource)
	for i := 0; i < len(r.Aliases) && !found; i++ {
		rule, found = p.secretByName(r.Aliases[i])
	}
	if found {
		// Packages bring test keys with them, which are nobody's secret.
		return rule, !p.isCache(r)
	}
	if !p.isPrivate(r) {
		return Rule{}, false
	}
	if objects, isHistory := p.historyHolding(r.Resource); isHistory {
		return builtIn(effect.Read, objects+"/*", Ask).when(privateHistory), true
	}
	return builtIn(effect.Read, r.Resource, Ask).when(privateFile), true
}

func (p *Policy) secretByName(name string) (rule Rule, found bool) {
	if pattern := p.stores.find(name); pattern != "" {
		return builtIn(effect.Read, pattern, Ask).when(credentialStore), true
	}
	if isEnvCopy(name) {
		return builtIn(effect.Read, "*.env*", Ask).when(envCopy), true
	}
	if strings.HasPrefix(name, "/proc/") || strings.HasPrefix(name, "/dev/") {
		for pattern := range strings.FieldsSeq(memoryFiles) {
			if glob(pattern, name) {
				return builtIn(effect.Read, pattern, Ask).when(processMemory), true
			}
		}
	}
	return Rule{}, false
}

// secretFiles spells the secrets as rules, for display. Only secretRule decides what is one.
func secretFiles() Layer {
	var rules []Rule
	for _, s := range parseStores(credentialStores+histories+" .*history", "/") {
		rules = append(rules, builtIn(effect.Read, s.pattern, Ask))
	}
	return fixedList("secrets that --auto does not read", rules, each(effect.Read, Ask, memoryFiles))
}

// privateButNotSecret lists places that hold no secret. Their modes are strict only to stop other users from locking or
// listing them.
const privateButNotSecret = `
	/var/lib/dpkg /var/lib/apt /var/cache/apt /var/lib/rpm /var/lib/dnf /var/cache/dnf /var/lib/pacman /var/lib/sss/mc
	/var/cache/ldconfig /var/cache/fontconfig /var/cache/man /var/spool/cron /run/log/journal
	~/.gitconfig ~/.config/git/config ~/.config/git/ignore ~/.config/git/attributes ~/.config/go/env ~/.terminfo`

// isPrivate reports whether the file's mode, or that of a folder above it, says that it is a secret.
func (p *Policy) isPrivate(r *Request) bool {
	name := r.Resource
	if r.Disk == nil || !p.modeCounts(name) {
		return false
	}
	if r.WorldReadable && !p.isClosedToOthers(r.Disk, path.Dir(name)) {
		return false
	}
	stat, exists := r.Disk.Stat(name)
	if !exists || !stat.Mode.IsRegular() || stat.Empty {
		return false
	}
	if stat.Mode&p.others(name, 0o004) != 0 && !p.isClosedToOthers(r.Disk, path.Dir(name)) {
		return false
	}
	return !isLog(name, stat.Mode) && !p.isRoutinelyPrivate(r) && !r.Disk.Made(name)
}

// modeCounts reports whether a file's mode can make it a secret. That is not so in the project, where the user has
// asked for work, or for the kernel's own files.
func (p *Policy) modeCounts(name string) bool {
	site := p.site
	switch {
	case slices.ContainsFunc(site.Worktrees, func(dir string) bool { return fspath.Within(name, dir) }):
		return false
	case fspath.Within(name, "/etc") || p.isDotFile(name):
		return true
	case fspath.Within(name, "/proc") || fspath.Within(name, "/sys"):
		return false
	}
	return site.Root == "/" || !p.inProject(name)
}

func (p *Policy) isDotFile(name string) bool {
	rest, ok := strings.CutPrefix(name, strings.TrimSuffix(p.site.Home, "/"))
	return ok && strings.HasPrefix(rest, "/.")
}

// others returns the mode bits that make a file not private. Within the home folder the group's bit counts too, because
// a umask of 027 does not mean that every file is a secret.
func (p *Policy) others(name string, bit fs.FileMode) fs.FileMode {
	if p.site.Home != "/" && fspath.Within(name, p.site.Home) {
		return bit | bit<<3
	}
	return bit
}

// isLog reports a file of /var/log that a group may read, or that is named as logs are.
func isLog(name string, mode fs.FileMode) bool {
	rest, ok := strings.CutPrefix(name, "/var/log/")
	const names = "log logs journal syslog messages secure maillog cron spooler btmp faillog tallylog dmesg err out"
	return ok && (mode&0o040 != 0 || hasWord(path.Base(rest), names))
}

// isRoutinelyPrivate reports the files that programs and ambit itself always make private, although they hold no
// secret.
func (p *Policy) isRoutinelyPrivate(r *Request) bool {
	site := p.site
	// A chat bridge keeps its copies of projects beside the data folder.
	own := []string{site.output(), site.Binary, site.Data + "-worktrees"}
	places := slices.Concat(site.Toolchains, site.Skills, own)
	if _, isHistory := p.historyHolding(r.Resource); !isHistory {
		places = append(places, site.GitDirs...)
	}
	for place := range strings.FieldsSeq(privateButNotSecret) {
		places = append(places, fspath.ExpandHome(place, site.Home))
	}
	within := func(place string) bool { return fspath.Within(r.Resource, place) }
	return slices.ContainsFunc(places, within) || p.isCache(r) ||
		strings.Contains(r.Resource, "/.ssh/") && isPublicSSHFile(r.Resource)
}

// historyHolding returns the folder of git's objects that a file is in, if those are of a work tree in which a file's
// mode can make it a secret. etckeeper's repository holds /etc/shadow and the host's keys.
func (p *Policy) historyHolding(name string) (objects string, found bool) {
	site, dirs := p.site, []string{"/etc/.git"}
	if site.Root == "/" || site.Root == site.Home || fspath.Within(site.Root, "/etc") {
		dirs = append(dirs, site.GitDirs...)
	}
	for _, dir := range dirs {
		if fspath.Within(name, dir) && fspath.Within(name, dir+"/objects") {
			return dir + "/objects", true
		}
	}
	return "", false
}

// isClosedToOthers reports whether dir, or a folder above it, keeps other users out in order to hide what it holds.
func (p *Policy) isClosedToOthers(disk Disk, dir string) bool {
	site := p.site
	if fspath.Within(site.Home, dir) || fspath.Within(site.Root, dir) && !fspath.Within(dir, "/etc") {
		return false
	}
	if shut, known := p.folders.get(dir); known {
		return shut
	}
	stat, exists := disk.Stat(dir)
	shut := exists && stat.Mode&p.others(dir, 0o001) == 0 && !p.isClosedByConvention(disk, dir)
	shut = shut || p.isClosedToOthers(disk, path.Dir(dir))
	p.folders.put(dir, shut)
	return shut
}

// isClosedByConvention reports the folders that are 0700 whatever they hold: homes, their standard folders, and the
// user's temporary ones.
func (p *Policy) isClosedByConvention(disk Disk, dir string) bool {
	parent := path.Dir(dir)
	if dir == "/root" || parent == "/home" || parent == "/Users" {
		return true
	}
	if rest, ok := strings.CutPrefix(dir, p.site.Home+"/"); ok {
		standard := []string{".cache", ".config", ".local", ".local/share", ".local/state"}
		return rest[0] != '.' || slices.Contains(standard, rest)
	}
	above, _ := disk.Stat(parent)
	return above.Mode&fs.ModeSticky != 0 && disk.Mine(dir)
}

// A folderCache remembers for a moment which folders are shut, so that a search looks at each only once.
type folderCache struct {
	mu    sync.Mutex
	since time.Time
	shut  map[string]bool
}

func (c *folderCache) get(dir string) (shut, known bool) {
	const lifetime = 20 * time.Millisecond
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.since) > lifetime {
		c.since, c.shut = time.Now(), map[string]bool{}
	}
	shut, known = c.shut[dir]
	return shut, known
}

func (c *folderCache) put(dir string, shut bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.shut[dir] = shut
}
