package record

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"strings"

	"ambit/internal/host/files/private"
)

// Untold warnings are those of a session that ended with nobody there. Each ending has a file of plain text.
const (
	untoldFolder = "untold"
	untoldSuffix = ".untold"
)

// KeepUntold leaves text for TakeUntold, and returns a function that takes it back. The text is stored in the clear,
// where no purge reaches it, so it must hold none of a session's content.
func KeepUntold(data, text string) (withdraw func()) {
	name, path := rand.Text()+untoldSuffix, ""
	write := func(_ []string, dir string) error {
		path = filepath.Join(dir, name)
		return private.Replace(path, []byte(text))
	}
	if write(nil, filepath.Join(data, untoldFolder)) != nil {
		_, _ = private.Spill(data, write) // There is nobody to tell of a failure.
	}
	return func() { removeUntold(data, path) }
}

// TakeUntold returns what KeepUntold has left, and removes it.
func TakeUntold(data string) (texts []string) {
	for _, dir := range append(private.Spares(data), filepath.Join(data, untoldFolder)) {
		entries, _ := os.ReadDir(dir) // There is usually no such folder.
		for _, entry := range entries {
			if !strings.HasSuffix(entry.Name(), untoldSuffix) {
				continue
			}
			path := filepath.Join(dir, entry.Name())
			if text, err := os.ReadFile(path); err == nil {
				texts = append(texts, string(text))
				removeUntold(data, path)
			}
		}
	}
	return texts
}

// removeUntold also removes a spare folder that held nothing else.
func removeUntold(data, path string) {
	_ = os.Remove(path) // On a read-only disk the text is told again.
	if filepath.Base(filepath.Dir(path)) != untoldFolder {
		_ = private.WithSpares(data, func([]string) error { return nil })
	}
}
