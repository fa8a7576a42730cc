package sandbox_test

import (
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"ambit/internal/host/files/fspath"
	"ambit/internal/host/gate"
	"ambit/internal/policy"
	"ambit/internal/policy/effect"
	"ambit/internal/testkit"
)

// toolVerdict is what a file tool would be told.
func (r *rig) toolVerdict(permission effect.Permission, name string) policy.Verdict {
	e := effect.Effect{Permission: permission, Path: got(fspath.Resolve(r.root, name))}
	v, _ := got(gate.Judge(r.policy(), e)).Deciding()
	return v
}

func TestADeletedFileCannotBeReadUnderANewName(t *testing.T) {
	for _, way := range []string{"reopen-moved", "reread-written", "reopen-replaced"} {
		r := newRig(t, supervisedHost(t), allowAll+"; read|conf/deep/key|deny")
		r.write("conf/deep/key", canary)
		r.refuses("probe "+way+" conf/deep/key conf", "a deleted file")
	}
	r := newRig(t, supervisedHost(t), allowAll)
	r.write("old", "a")
	r.works("exec 3<old 4>new; echo b >&4; rm old new; cat /dev/fd/3 /dev/fd/4", "ab")
}

func TestRulesHoldThroughABindMount(t *testing.T) {
	if !testkit.InMountns(t) {
		return
	}
	r := newRig(t, supervisedHost(t), "")
	out := r.base + "/outside"
	r.rules = allowAll + "; read|secrets/*|deny; edit|locked/*|deny; external_directory|~/private/*|deny" +
		"; read|" + out + "/*|allow; edit|" + out + "/*|allow"
	for _, name := range []string{"secrets/key", "../private/key", "../../data/key", "../.ssh/config"} {
		r.write(name, canary)
	}
	r.write("locked/file", "locked")
	r.write("open/file", "open")
	bind := func(from, to string) {
		if strings.HasSuffix(from, "key") {
			must(os.WriteFile(to, nil, 0o600))
		} else {
			must(os.MkdirAll(to, 0o755))
		}
		must(unix.Mount(from, to, "", unix.MS_BIND, ""))
		t.Cleanup(func() { must(unix.Unmount(to, unix.MNT_DETACH)) })
	}
	r.works("cat open/file", "open") // the supervisor has now seen the mounts as they were
	if v := r.toolVerdict(effect.Read, out+"/a view/secrets/key"); v.Action != policy.Allow {
		t.Fatalf("with no mount: %s", v.Because())
	}
	bind(r.root, out+"/a view")
	bind(r.root+"/secrets/key", r.root+"/single")
	bind(r.site.Home+"/private", r.root+"/inner")
	bind(r.site.Data, r.root+"/store")
	bind(r.site.Home+"/.ssh", r.root+"/keys")
	bind(r.root+"/open", out+"/a view/locked") // which hides one way to the locked folder
	bind(r.root+"/locked", out+"/second")
	r.auto = true

	for _, name := range []string{out + "/a view/secrets/key", "single", "inner/key", "store/key"} {
		r.refuses("cat '"+name+"'", "a mount shows it as")
		if v := r.toolVerdict(effect.Read, name); v.Action != policy.Deny {
			t.Errorf("a tool may read %s: %s", name, v.Because())
		}
	}
	for _, name := range []string{out + "/second/file", out + "/second/new", "keys/authorized_keys"} {
		r.refuses("echo x >"+name, "a mount shows it as")
		if v := r.toolVerdict(effect.Edit, name); v.Action != policy.Deny && !v.PersonOnly {
			t.Errorf("a tool may change %s: %s", name, v.Because())
		}
	}
	r.refuses("cd $OUT/a*; mv secrets plain", "a mount shows it as")
	r.works("cd $OUT/a*; echo new >locked/file; cat open/file", "new")
}
