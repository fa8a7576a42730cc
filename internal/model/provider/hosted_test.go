package provider

import (
	"testing"

	"ambit/internal/model/catalogue"
)

// After a refresh of the table, this says which service has moved.
func TestPresetsAgreeWithTheCatalogue(t *testing.T) {
	for _, p := range presets() {
		if p.keyVars == nil || p.id == azureID {
			continue
		}
		if want := catalogue.Address(p.id, p.protocol.api()); p.baseURL != want {
			t.Errorf("%s is at %q, not %q", p.id, want, p.baseURL)
		}
		if want := catalogue.Address(p.id, catalogue.Messages); p.messagesURL != "" && p.messagesURL != want {
			t.Errorf("%s serves Messages at %q, not %q", p.id, want, p.messagesURL)
		}
	}
}
