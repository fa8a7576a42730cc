package edit

import (
	"fmt"
	"os"

	"ambit/internal/config"
	"ambit/internal/host/files/private"
	"ambit/internal/text/hint"
)

// Trust records trust in the content that config.Inspect saw, whatever the files hold by now.
func Trust(p *config.Project) error {
	if err := private.Replace(p.Record()); err != nil {
		return hint.With(fmt.Errorf("cannot record trust: %w", err),
			"Set AMBIT_DATA_DIR to a folder that you can write.")
	}
	return nil
}

// RevokeTrust forgets all trust in the project, and reports whether there was any.
func RevokeTrust(p config.Places) (bool, error) {
	if _, err := os.Lstat(p.TrustFolder()); config.Absent(err) {
		return false, nil
	}
	return true, os.RemoveAll(p.TrustFolder())
}
