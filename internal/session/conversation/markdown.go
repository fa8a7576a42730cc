package conversation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"time"

	"ambit/internal/host/files/fspath"
	"ambit/internal/host/tool"
	"ambit/internal/policy/effect"
	"ambit/internal/record/export"
	"ambit/internal/text/hint"
)

// Export writes the session as Markdown to a new file that only its owner can read, and returns its name.
// If name is "" or a folder, it picks one.
func (s *Session) Export(ctx context.Context, author, name string) (string, error) {
	if !s.Stored() {
		return "", hint.With(errors.New("there is nothing to export yet"), "Send a prompt first.")
	}
	path, err := s.workspace.Resolve(name)
	if err == nil && (path.Folder || strings.HasSuffix(name, "/")) {
		path, err = fspath.Resolve(path.Typed, "ambit-"+time.Now().Format("20060102-150405")+".md")
	}
	if err != nil {
		return "", err
	}
	plan := &tool.Plan{
		Title: path.Typed, Effects: []effect.Effect{{Permission: effect.Edit, Path: path}},
		Run: func(ctx context.Context, _ tool.Pass) (tool.Result, error) {
			return tool.Result{}, s.exportTo(ctx, path.Real)
		},
	}
	short := s.Short(path.Typed)
	_, err = s.gate.Run(ctx, s.personsCall(author, "export", path.Typed), plan)
	switch {
	case err == nil:
		return short, nil
	case errors.Is(err, fs.ErrExist):
		return "", hint.With(fmt.Errorf("%s exists already", short), "It was left as it is. Name a new file.")
	}
	return "", hint.With(fmt.Errorf("cannot export to %s: %w", short, err), cmp.Or(hint.Of(err), "Name a file in a folder that exists and may be changed."))
}

func (s *Session) exportTo(ctx context.Context, path string) error {
	session, err := export.Load(ctx, s.app.Store, s.Info())
	if err != nil {
		return err
	}
	f, err := fspath.Open(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if err := errors.Join(session.Page().Markdown(f), f.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}
