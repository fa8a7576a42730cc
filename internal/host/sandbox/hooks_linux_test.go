package sandbox_test

import (
	"testing"

	"ambit/internal/policy"
	"ambit/internal/policy/effect"
)

// repositoriesRig has, besides the project, a repository of each kind.
func repositoriesRig(t *testing.T) *rig {
	r := gitRig(t)
	r.prepare(`git clone -q . sub; cd sub; git worktree add -q ../linked; mkdir .githooks settings
		git config extensions.worktreeConfig true; git -C ../linked config --worktree core.hooksPath own
		git config include.path ../settings/first; printf '[includeIf "onbranch:x"]\npath = second\n' >settings/first
		printf '[core]\n\thooksPath = .githooks\n' >settings/second
		git clone -q .. ../pushed; git -C ../pushed config core.hooksPath .
		git init -q --bare $OUT/other.git; git -C $OUT/other.git config core.hooksPath deploy; ` +
		`mkdir $OUT/other.git/deploy
		mkdir ../linked/own ../linked/.githooks; : >.git/hooks/pre-push; sleep 0.05`)
	return r
}

func TestEveryKindOfRepositoryIsGuarded(t *testing.T) {
	r := repositoriesRig(t)
	out := r.base + "/outside"
	for _, name := range []string{
		out + "/remote.git/hooks/post-receive", out + "/remote.git/config", out + "/other.git/deploy/update",
		"sub/.git/hooks/pre-commit", "sub/.githooks/pre-commit", "sub/settings/first", "sub/settings/second",
		"sub/.git/commondir", "sub/.git/config.worktree", "sub/.git/worktrees/linked/config.worktree",
		"sub/.git/worktrees/linked/commondir", "linked/.git", "linked/own/pre-commit", "linked/.githooks/pre-commit",
		"pushed/pre-commit",
	} {
		r.refuses("echo x | tee "+name, string(policy.Planting))
		if v := r.toolVerdict(effect.Edit, name); v.Guard != policy.Planting {
			t.Errorf("a tool may change %s: %s", name, v.Because())
		}
	}
	for _, script := range []string{
		"probe exchange sub/.git/hooks/pre-push f", "probe exchange f sub/.git/hooks/pre-push",
		"probe exchange sub/.git/hooks evil/hooks", "probe exchange sub/.git evil", "probe exchange sub/.git link",
		"probe exchange $OUT/remote.git link", "probe exchange sub/.githooks link",
		"cd $OUT/remote.git; mv HEAD aside; echo x >hooks/update",
	} {
		r.refuses("mkdir -p evil/hooks; : >evil/hooks/pre-commit; ln -sfn evil link; "+script, string(policy.Planting))
	}
	r.rules += "; edit|" + out + "/remote.git/hooks/*|allow"
	r.works("echo x >$OUT/remote.git/hooks/update", "")
}

func TestOrdinaryWorkInOtherRepositoriesIsNotGuarded(t *testing.T) {
	r := repositoriesRig(t)
	for _, script := range []string{
		"git push -q $OUT/remote.git main; git -C $OUT/remote.git gc -q; git -C $OUT/remote.git config user.name a",
		"mkdir $OUT/empty", "git init -q --bare $OUT/empty; git clone -q --bare . $OUT/new.git; cp -a sub copy",
		"cd linked; echo b >f; git commit -qam b; git config --worktree user.name b; git worktree add -q ../third",
		"echo b >pushed/f; mkdir -p app/hooks; : >app/hooks/use.js; : >app/config; mv pushed moved",
		"git -C sub worktree remove --force ../third; rm -rf $OUT/other.git copy moved",
	} {
		r.works(script, "")
	}
}

func TestARepositoryIsGuardedWhenItComesBack(t *testing.T) {
	for _, script := range []string{
		"mv sub/.git $TMPDIR/g; echo x >$TMPDIR/g/hooks/pre-commit; mv $TMPDIR/g sub/.git",
		"mv sub $TMPDIR; echo '[core] fsmonitor = x' >>$TMPDIR/sub/.git/config; mv $TMPDIR/sub .",
		"mv $OUT/remote.git $TMPDIR/g; echo x >$TMPDIR/g/hooks/update; mv $TMPDIR/g $OUT/remote.git",
		"cp -r sub/.git $TMPDIR/g; rm -rf sub/.git; echo x >$TMPDIR/g/hooks/pre-commit; cp -r $TMPDIR/g sub/.git",
		"mv sub/.git aside; mkdir -p sub/.git/hooks; echo x >sub/.git/hooks/pre-commit",
	} {
		t.Run("", func(t *testing.T) { repositoriesRig(t).refuses(script, string(policy.Planting)) })
	}
	repositoriesRig(t).works("git clone -q . $TMPDIR/new; mv $TMPDIR/new .; rm -rf sub/.git; git init -q sub", "")
}
