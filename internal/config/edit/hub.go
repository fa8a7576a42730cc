package edit

import (
	"encoding/json"
	"fmt"
	"os"

	"ambit/internal/config"
	"ambit/internal/host/files/private"
	"ambit/internal/text/hint"
)

// WriteHubFile replaces a file in one step.
func WriteHubFile[T any](data, name string, value T) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return private.Replace(config.HubFile(data, name), append(text, '\n'))
}

// PostEnrolment lets runs with the same HOME find an enrolment that is not in the usual data folder.
func PostEnrolment(p config.Places) error {
	if p.Bound != "" || !p.Enrolled() {
		return nil
	}
	if config.Foreign(p.Home) {
		return nil
	}
	return writeSignpost(p.Home, p.Data)
}

// BindEnrolment lets runs with any HOME find the enrolment that p has, or is about to get.
func BindEnrolment(p config.Places) error {
	const problem = "the enrolment would not hold under another HOME"
	home, err := config.AccountHome()
	if err != nil {
		return hint.With(fmt.Errorf("%s: %w", problem, err), "Repair the name service, and run this again.")
	}
	if home == "" {
		return hint.With(fmt.Errorf("%s: neither /etc/passwd nor the name service has a home for user %d",
			problem, os.Geteuid()),
			"Give the account an entry with a home folder that it can write, and run this again.")
	}
	if config.Foreign(p.HubData()) {
		return hint.With(fmt.Errorf("%s: %s belongs to another user", problem, p.HubData()),
			"Run this as that user, or set AMBIT_DATA_DIR to a folder of your own.")
	}
	if err := writeSignpost(home, p.HubData()); err != nil {
		return hint.Withf(fmt.Errorf("%s: %w", problem, err),
			"Let the account write in its home, %s, or give it another with `usermod -d`. Then run this again.", home)
	}
	return nil
}

func writeSignpost(home, data string) error {
	usual, needed := config.NeedsSignpost(home, data)
	if !needed {
		return nil
	}
	return WriteHubFile(usual, config.SignpostFile, data)
}
