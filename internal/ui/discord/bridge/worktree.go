package bridge

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"ambit/internal/config"
	"ambit/internal/host"
	"ambit/internal/host/files/private"
	"ambit/internal/host/sandbox"
	"ambit/internal/host/tool"
	"ambit/internal/session/question"
	"ambit/internal/text/hint"
	"ambit/internal/ui/discord/state"
)

const branchPrefix = "ambit/"

// worktreePath is beside the data folder, as all within that is closed to the agent.
func worktreePath(project config.Places, name string) string {
	sum := sha256.Sum256([]byte(project.Root))
	return fmt.Sprintf("%s-worktrees/%s-%x/%s", project.Data, filepath.Base(project.Root), sum[:4], name)
}

// worktreeStart is the worktree's counterpart of the project's start folder.
func worktreeStart(project config.Places, name string) (string, error) {
	root := worktreePath(project, name)
	if _, err := os.Lstat(root + "/.git"); err != nil {
		return "", hint.With(fmt.Errorf("this thread's worktree %s is gone", root), "Start a new thread.")
	}
	start := filepath.Join(root, strings.TrimPrefix(project.Dir, project.Root))
	if resolved, _ := filepath.EvalSymlinks(start); resolved != start {
		return root, nil
	}
	return start, nil
}

// slug makes a name that suits both a folder and a branch.
func slug(text string) string {
	isSeparator := func(r rune) bool { return (r < 'a' || r > 'z') && (r < '0' || r > '9') }
	name := strings.Join(strings.FieldsFunc(strings.ToLower(text), isSeparator), "-")
	return strings.Trim(name[:min(len(name), 40)], "-")
}

// A gitRun runs git for a thread, through the gate and the sandbox of its project's main folder.
type gitRun struct {
	t       *thread
	project *project
	tree    string
	options host.ExecOptions
}

// withGit runs work with a git that is bound by limits and, once the thread has a session, by that session's rules.
func (t *thread) withGit(ctx context.Context, name string, limits [][]string, work func(*gitRun) error) error {
	if err := t.checkSessionExists(); err != nil {
		return err
	}
	var rules []string
	if t.record().Session != "" {
		s, err := t.load(ctx, choice{})
		if err != nil {
			return err
		}
		info, err := t.project.Load().Saved(ctx, s.State().Status.ID)
		if err != nil {
			return err
		}
		rules, limits = info.Rules, info.Limits
	}
	p, err := t.b.acquire(ctx, t.record().Channel)
	if err != nil {
		return err
	}
	defer t.b.projects.release(p)
	if len(p.Config().Places.GitDirs) == 0 {
		return &hint.UsageError{
			Err: hint.With(fmt.Errorf("%s is not in a git repository", p.Config().Places.Dir),
				"Only a repository can have worktrees."),
		}
	}
	g := &gitRun{t: t, project: p, tree: worktreePath(p.Config().Places, name)}
	chatDefaults := t.b.chatDefaults
	chatDefaults.Also = []string{g.tree}
	// the session tells of the host
	g.options = host.ExecOptions{
		Rules: rules, Limits: limits, Chat: &chatDefaults, Asker: question.Asker(t.ask), Notice: func(string) {},
	}
	return work(g)
}

func (g *gitRun) git(ctx context.Context, args ...string) (string, error) {
	r, w, err := os.Pipe()
	if err != nil {
		return "", err
	}
	defer r.Close()
	output := make(chan string, 1)
	go func() {
		data, _ := io.ReadAll(io.LimitReader(r, 64<<10))
		_, _ = io.Copy(io.Discard, r)
		output <- strings.TrimSpace(string(data))
	}()
	o := g.options
	o.TypedCommand = tool.TypedCommand{
		Argv: append([]string{"git"}, args...), Stdio: [3]*os.File{nil, w, w}, Started: func(*sandbox.Process) {},
		Refused: func(text string) { g.t.out.line("⨯ " + g.t.plain(text, maxTitle)) },
	}
	code, err := g.project.Exec(ctx, o)
	w.Close()
	if err != nil {
		return "", err
	}
	text := <-output
	if code != 0 {
		return "", fmt.Errorf("git %s failed: %s", strings.Join(args, " "), text)
	}
	return text, nil
}

// makeWorktree moves the thread's work to a new worktree, on a branch of its own from the project's HEAD.
func (t *thread) makeWorktree(ctx context.Context, who state.Person, name string, limits [][]string) error {
	if old := t.record().Worktree; old != "" {
		return &hint.UsageError{
			Err: hint.With(fmt.Errorf("this thread already has the worktree %s", old), "Use a new thread for another."),
		}
	}
	if folder := t.record().Folder; folder != "" {
		return hint.Usage(hint.With(fmt.Errorf("this thread works in %s", folder), "Use a new thread for a worktree."))
	}
	if name = slug(name); name == "" {
		name = "thread-" + string(t.id)
	}
	return t.withGit(ctx, name, limits, func(g *gitRun) error {
		if t.hasTerminal() {
			return hint.Usage(hint.With(errors.New("a terminal is using this session, so it cannot move to a worktree"),
				"Make a copy with /fork, and move that."))
		}
		if _, err := os.Lstat(g.tree); err == nil {
			return &hint.UsageError{
				Err: hint.With(fmt.Errorf("there is already a worktree %s", name), "Choose another name."),
			}
		}
		if err := private.Mkdir(filepath.Dir(g.tree)); err != nil {
			return err
		}
		g.options.Author = who.String()
		if _, err := g.git(ctx, "worktree", "add", "--quiet", "-b", branchPrefix+name, g.tree); err != nil {
			return err
		}
		t.unload()
		t.out.line("🌳 Worktree " + t.plain(g.tree, maxTitle) + " on the branch " + t.plain(branchPrefix+name, maxTitle))
		return t.change(func(row *state.Thread) { row.Worktree = name })
	})
}

// mergeWorktree merges the worktree's commits into the branch that the project has checked out: all of them, or none.
func (t *thread) mergeWorktree(ctx context.Context, who state.Person) error {
	row := t.record()
	if row.Worktree == "" {
		return hint.With(errors.New("this thread has no worktree"), "Make one with /new-worktree.")
	}
	return t.withGit(ctx, row.Worktree, row.Limits, func(g *gitRun) error {
		g.options.Author = authorOf(who)
		places, from := g.project.Config().Places, branchPrefix+row.Worktree
		if dirty, err := g.git(ctx, "--no-optional-locks", "-C", g.tree, "status", "--porcelain"); err != nil {
			return err
		} else if dirty != "" {
			return hint.With(fmt.Errorf("the worktree has changes that are not committed:\n%s", dirty),
				"Ask the agent to commit them, then merge again.")
		}
		merging := func() bool {
			_, err := os.Lstat(places.GitDirs[0] + "/MERGE_HEAD")
			return err == nil
		}
		if merging() {
			return hint.With(errors.New("the project is in the middle of another merge"), "Finish that one first.")
		}
		text, err := g.git(ctx, "merge", "--no-edit", from)
		if err == nil {
			t.block("🌳 Merged "+t.plain(from+" into "+branch(places), maxTitle), "", "merge.txt", text)
			return nil
		}
		if merging() {
			if _, failed := g.git(context.WithoutCancel(ctx), "merge", "--abort"); failed != nil {
				return hint.Withf(errors.Join(err, failed), "Run `git merge --abort` in %s.", places.Root)
			}
		}
		return hint.Withf(err, "Nothing was merged. Ask the agent to rebase on %s, then merge again.", branch(places))
	})
}

// authorOf returns who as the author of a typed command. An author approves the command's ordinary asks, so only an
// approver can be one.
func authorOf(who state.Person) string {
	if who.Approver {
		return who.String()
	}
	return ""
}
