//go:build linux && amd64

package docs

import (
	"bytes"
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"ambit/internal/testkit"
	"ambit/internal/testkit/fakemodel"
)

// asOrdinaryUser is shell that runs its arguments, as nobody if the tests run as root.
const asOrdinaryUser = `if [ "$(id -u)" = 0 ]; then
	chown -R 65534:65534 "$HOME" .
	set -- setpriv --reuid 65534 --regid 65534 --clear-groups "$@"
fi
exec "$@"`

// TestInstall compares the releases of two clones, and runs a session from the .deb as an ordinary user.
func TestInstall(t *testing.T) {
	if testing.Short() || os.Getenv("CI") == "" {
		t.Skip("it fetches nfpm and builds two releases, which takes minutes on a cold cache; set CI=true to run it")
	}
	testkit.Need(t, "git")
	dir := openTempDir(t)
	// The repository is made of the working tree, so that a change is tested before it is committed.
	buildStep(t, dir, `git init -q --bare origin.git
		export GIT_DIR=origin.git GIT_WORK_TREE=$1 GIT_CONFIG_GLOBAL=/dev/null
		git add -A && git -c user.name=Test -c user.email=test@example.com commit -qm snapshot && git tag v1.2.3`,
		checkoutDir(t))
	clone := func(t *testing.T, name, umask string) string {
		buildStep(t, dir, `umask $2; git clone -q "file://$PWD/origin.git" "$1"`, name, umask)
		return filepath.Join(dir, name)
	}

	t.Run("from a clone", func(t *testing.T) {
		line := regexp.MustCompile(`(?m)^.*\bgo install .*$`).FindString(readText(t, "../../README.md"))
		source := clone(t, "source", "022")
		buildStep(t, source, `umask 022; export GOBIN=$1/bin`+"\n"+line, dir)
		buildStep(t, dir, "rm -rf source")
		isStaticAndStripped(t, dir+"/bin/ambit")
		doesTheMainJob(t, "sh", "-ec", `PATH=$0:$PATH; `+asOrdinaryUser, dir+"/bin")
	})

	t.Run("release", func(t *testing.T) {
		for _, program := range []string{"dpkg-deb", "man"} {
			testkit.Need(t, program)
		}
		first := buildStep(t, clone(t, "first", "022"), `packaging/release -o ../dist linux/amd64`)
		second := buildStep(t, clone(t, "another place/second", "077"),
			`umask 077; TZ=Asia/Tokyo GOAMD64=v3 packaging/release linux/amd64`)
		if first != second || strings.Count(first, "\n") != 6 {
			t.Errorf("want the same six files from both folders, got:\n%s\nand:\n%s", first, second)
		}
		buildStep(t, dir,
			`rm -rf first "another place"; umask 022; cd dist; sha256sum -c SHA256SUMS; for p in *.deb; `+
				`do dpkg-deb -x "$p" ../tree; done`)
		holdsBothPrograms(t, dir+"/tree")
		if os.Geteuid() != 0 {
			doesTheMainJob(t, "sh", "-ec", `PATH=$0:$PATH; exec "$@"`, dir+"/tree/usr/bin")
			return
		}
		if exec.Command("unshare", "--mount", "true").Run() != nil {
			testkit.Lacks(t, "cannot make a mount namespace")
		}
		doesTheMainJob(t, "unshare", "--mount", "--propagation", "private", "sh",
			"-ec", `PATH=/usr/sbin:/usr/bin:/sbin:/bin
			mkdir "$0/upper" && mount -t tmpfs tmpfs "$0/upper"
			for d in usr etc var; do
				mkdir "$0/upper/$d" "$0/upper/$d.tmp"
				mount -t overlay -o "lowerdir=/$d,upperdir=$0/upper/$d,workdir=$0/upper/$d.tmp" overlay "/$d"
			done
			dpkg --no-triggers --install "$0"/dist/*.deb >&2
			runuser -u ambit-hub -- test -w /var/lib/ambit-hub
			`+asOrdinaryUser, dir)
	})
}

func holdsBothPrograms(t *testing.T, tree string) {
	t.Helper()
	for _, program := range []string{"ambit", "ambit-hub"} {
		isStaticAndStripped(t, tree+"/usr/bin/"+program)
		if got := buildStep(t, tree, `usr/bin/$1 --version`, program); !strings.HasSuffix(got, " 1.2.3\n") {
			t.Errorf("%s --version printed %q, want the tag's", program, got)
		}
		buildStep(t, tree+"/usr/share", `bash -n bash-completion/completions/$1
			ls zsh/vendor-completions/_$1 fish/vendor_completions.d/$1.fish `+
			`doc/$1/{copyright,README.md,docs/policy.md}`, program)
	}
	for page, want := range map[string]string{"ambit-run": "--permission", "ambit-hub-serve": "--listen"} {
		if got := buildStep(t, tree, `man --warnings -M usr/share/man $1 2>&1`, page); !strings.Contains(got, want) ||
			strings.Contains(got, "warning:") {
			t.Errorf("man %s, want %s and no warning:\n%s", page, want, got)
		}
	}
	units, _ := filepath.Glob(tree + "/usr/lib/systemd/system/*.service")
	if len(units) != 4 {
		t.Errorf("the services are %q, want the diagnosis, the bridge, the hub and the sync", units)
	}
	for _, unit := range units {
		start := regexp.MustCompile(`(?m)^ExecStart=/usr/bin/([a-z ]+)`).FindStringSubmatch(readText(t, unit))
		if _, err := findCommand(strings.Fields(start[1])); err != nil {
			t.Errorf("%s: %v", unit, err)
		}
	}
}

// doesTheMainJob has the ambit on the wrapper's PATH work in a scratch project, where a deny must hold and the record
// verify.
func doesTheMainJob(t *testing.T, wrapper ...string) {
	t.Helper()
	h := testkit.NewHost(t, `{"permission": {"bash": "allow", "edit": {"a.txt": "deny"}}}`,
		fakemodel.Call("bash", `{"command": "id -u > uid.txt"}`),
		fakemodel.Call("bash", `{"command": "sed -i s/original/changed/ a.txt"}`),
		fakemodel.Say("all done"))
	if err := os.Chmod(filepath.Dir(h.Root), 0o755); err != nil {
		t.Fatal(err)
	}
	cmd := exec.CommandContext(t.Context(), wrapper[0],
		append(wrapper[1:], "sh", "-ec", `ambit run "who am I?"; ambit audit verify`)...)
	cmd.Dir, cmd.Env = h.Project, h.Env
	if got := testkit.Finish(t, cmd); got.Code != 0 || !strings.Contains(got.Stdout, "all done") {
		t.Fatalf("%+v", got)
	}
	if uid := h.Read("uid.txt"); uid == "" || uid == "0\n" {
		t.Errorf("the command ran as user %q", uid)
	}
	if got := h.Read("a.txt"); got != "original\n" {
		t.Errorf("the denied file holds %q", got)
	}
}

func isStaticAndStripped(t *testing.T, path string) {
	t.Helper()
	file, err := elf.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	for _, name := range []string{".interp", ".dynamic", ".symtab", ".debug_info"} {
		if file.Section(name) != nil {
			t.Errorf("%s has a section %s", path, name)
		}
	}
}

// openTempDir is a scratch folder that other users can enter.
func openTempDir(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	buildStep(t, dir, "chmod 755 . ..")
	return dir
}

func checkoutDir(t *testing.T) string {
	t.Helper()
	dir, err := filepath.Abs("../..")
	if err != nil {
		t.Fatal(err)
	}
	return dir
}

// buildStep runs a script with the caller's own environment, and so with Go's caches, and returns its output.
func buildStep(t *testing.T, dir, script string, args ...string) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), "bash", append([]string{"-ec", script, "bash"}, args...)...)
	cmd.Dir, cmd.Stderr = dir, &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", script, err, out, &stderr)
	}
	return string(out)
}
