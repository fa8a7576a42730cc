package conversation

import (
	"ambit/internal/config"
	"ambit/internal/config/edit"
	"ambit/internal/config/keys"
	"ambit/internal/model/provider"
)

// AddEndpoint saves a server to the user's config and its key to the data folder, and puts it to use.
// No turn may be running.
func (a *App) AddEndpoint(o config.Options, e provider.Endpoint, model string) error {
	if err := config.LoginAllowed(o, e.ID); err != nil {
		return err
	}
	draft, err := edit.AddProvider(o, e.ID, e.BaseURL, model)
	if err != nil {
		return err
	}
	if e.Key != "" {
		if err := keys.Save(a.Config.Places, e.ID, e.Key); err != nil {
			return err
		}
	}
	if err := draft.Save(); err != nil {
		return err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.Catalog = a.Catalog.With(e, model)
	return nil
}
