package conversation

import (
	"bytes"
	"context"
	"errors"

	"ambit/internal/host"
	"ambit/internal/host/undo"
	"ambit/internal/record/export"
	"ambit/internal/text/hint"
)

// files is the host's files as a person names them, under the current agent's rules.
type files struct {
	app    *App
	host   *host.Session
	stored *stored
	agents *agents
}

// Exists reports whether a name that a person typed is a file or a folder.
func (f files) Exists(name string) bool { return f.agents.role().exists(name) }

// Files completes a name within its folder. Folders end in "/", and what may not be read is left out.
func (f files) Files(start string) []string { return f.agents.role().place().Complete(start) }

// Short names a file as a person in the start folder would.
func (f files) Short(name string) string { return f.host.Short(name) }

// Keep saves a file that a person sent where the agent may read it, and returns the path.
func (f files) Keep(name string, data []byte) (string, error) { return f.host.Keep(name, data) }

// Diff returns the session's net change to files.
func (f files) Diff(ctx context.Context, author string) (undo.Changes, error) {
	return f.agents.role().history(author).Diff(ctx)
}

// Export writes the session as Markdown to a new file that only its owner can read, and returns its name.
// If name is "" or a folder, it picks one.
func (f files) Export(ctx context.Context, author, name string) (string, error) {
	if !f.stored.Stored() {
		return "", hint.With(errors.New("there is nothing to export yet"), "Send a prompt first.")
	}
	whole, err := export.Load(ctx, f.app.Store, f.stored.Info())
	if err != nil {
		return "", err
	}
	var markdown bytes.Buffer
	if err := whole.Page().Markdown(&markdown); err != nil {
		return "", err
	}
	return f.agents.role().host.Export(ctx, author, name, markdown.Bytes())
}
