package tool

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"syscall"

	"ambit/internal/host/files/fspath"
	"ambit/internal/host/files/mounts"
	"ambit/internal/host/files/safefile"
	"ambit/internal/host/files/textfile"
	"ambit/internal/host/sandbox"
	"ambit/internal/model"
)

// function describes a tool to the model.
func function(name, description, schema string) model.Tool {
	return model.Tool{Name: name, Description: strings.TrimSpace(description), Schema: json.RawMessage(schema)}
}

func missing(argument string) error {
	return fmt.Errorf("the argument %q is missing; call the tool again with it", argument)
}

// fileArgument is filePath under each name that models have learnt for it.
type fileArgument struct {
	FilePath String `json:"filePath"`
	Snake    String `json:"file_path"`
	Path     String `json:"path"`
}

func (w *Workspace) resolveFile(a fileArgument) (fspath.Path, error) {
	name := cmp.Or(a.FilePath, a.Snake, a.Path)
	if name == "" {
		return fspath.Path{}, missing("filePath")
	}
	return w.Resolve(string(name))
}

// onlyLooking wraps a call that changes nothing, so that an interrupt ends it at once, even while it waits in the
// kernel.
func onlyLooking(run func(context.Context, Pass) (Result, error)) func(context.Context, Pass) (Result, error) {
	return func(ctx context.Context, pass Pass) (Result, error) {
		return mounts.Interruptible(ctx, func() (Result, error) { return run(ctx, pass) })
	}
}

// UnresponsiveMountAdvice is the next step after a mount has not answered.
const UnresponsiveMountAdvice = "Its server may be down, and a command that touches it will hang. " +
	"Work without it, or look into it with: cat /proc/mounts"

// fileError says why an action on p failed, and what to do about it.
func (w *Workspace) fileError(action string, p fspath.Path, err error) error {
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		err = e.Err
	}
	if fspath.Foreign(p.Real) {
		return fmt.Errorf("cannot %s %s: it is a file of another process that has no name on this host, "+
			"as in a container or after it was deleted. Use a command that runs there, such as docker exec or nsenter",
			action, w.printed(p.Typed))
	}
	var next string
	kind, _ := errors.AsType[safefile.KindError](err)
	switch {
	case errors.Is(err, safefile.ErrUnderWay):
		next = "Read the file then, before you repeat the change"
	case fspath.IsUnresponsive(err):
		next = "Nothing was changed. " + UnresponsiveMountAdvice
	case kind == "folder":
		next = "Name a file inside it"
	case kind != "":
		next = "If you need it, use bash with a timeout"
	case errors.Is(err, fs.ErrNotExist):
		next = "Look for it with glob, or read its folder"
	case errors.Is(err, sandbox.ErrNoSudo):
		next = "sudo cat or sudo tee will not help unless sudo -l lists it; tell the user"
	case errors.Is(err, fs.ErrPermission):
		next = "This user lacks the right to; check with ls -l, or tell the user"
	case errors.Is(err, safefile.ErrChanged):
		next = "Nothing was written. Read it again, then redo the change"
	case errors.Is(err, safefile.ErrReadOnly):
		next = "Ask the user whether it should be made writable"
	case errors.Is(err, safefile.ErrTooLarge):
		next = "Use bash, with sed or the like"
	case errors.Is(err, textfile.ErrDamaged):
		next = "grep, or zcat in bash, gives the part that can be unpacked"
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		next = "Free some space, then try again"
	case errors.Is(err, syscall.ENOTDIR), errors.Is(err, syscall.ELOOP):
		next = "A part of the path is not a folder, or has just become a link; check it with ls -l"
	default:
		return fmt.Errorf("cannot %s %s: %w", action, w.printed(p.Typed), err)
	}
	return fmt.Errorf("cannot %s %s: %w. %s", action, w.printed(p.Typed), err, next)
}
