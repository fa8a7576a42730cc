package config

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"

	"ambit/internal/text/hint"
)

// HubProvider is the provider that an enrolled host has with no config: the hub's model gateway.
const HubProvider = "hub"

// An Enrolment ties a data folder to a hub.
type Enrolment struct {
	URL        string `json:"url"`          // with no slash at the end
	CA         string `json:"ca,omitempty"` // PEM; if set, no other authority is trusted for the hub
	Credential string `json:"credential"`
	ID         string `json:"id"` // empty until the hub has answered
	Name       string `json:"name"`
	Group      string `json:"group"`
}

// HubFile is the path of one of the files that the data folder keeps about its hub.
func HubFile(data, name string) string { return filepath.Join(data, "hub", name) }

// The names for HubFile.
const (
	EnrolmentFile = "enrolment.json"
	HubPolicyFile = "policy.json"
)

// ReadEnrolment returns nil if the data folder is not enrolled.
func ReadEnrolment(data string) (*Enrolment, error) {
	var e Enrolment
	switch err := ReadHubFile(data, EnrolmentFile, &e); {
	case Absent(err):
		return nil, nil
	case err != nil:
		return nil, hint.With(Unreadable(HubFile(data, EnrolmentFile), err), "Run `ambit hub leave`, and enrol again.")
	}
	return &e, nil
}

// ReadHubFile decodes the JSON that edit.WriteHubFile stored.
func ReadHubFile[T any](data, name string, into *T) error {
	text, err := ReadFile(HubFile(data, name))
	if err != nil {
		return err
	}
	return json.Unmarshal(text, into)
}

// addHub adds the hub's gateway as a provider. The credential must go to no other address, so a provider of that name
// that has its own address is left unchanged.
func (l *loader) addHub() {
	e, err := ReadEnrolment(l.places.HubData())
	if err != nil {
		// In someone else's data folder nothing can run, but the rules can still be explained.
		if _, closed := os.Lstat(HubFile(l.places.HubData(), EnrolmentFile)); !errors.Is(closed, os.ErrPermission) {
			l.report(errors.New(err.Error() + ". " + hint.Of(err)))
		}
	}
	if l.doc.Hub = e; e == nil {
		return
	}
	if p := l.doc.Providers[HubProvider]; p.BaseURL == "" || p.BaseURL == e.URL+"/v1" {
		p.BaseURL, p.APIKey, p.Gateway, p.CA = e.URL+"/v1", e.Credential, true, e.CA
		l.doc.Providers[HubProvider] = p
	}
}
