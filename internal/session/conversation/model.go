package conversation

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"sync"

	"ambit/internal/config"
	"ambit/internal/config/edit"
	"ambit/internal/config/keys"
	"ambit/internal/host"
	"ambit/internal/model"
	"ambit/internal/model/provider"
	"ambit/internal/text/hint"
)

// models opens each model once for the whole process.
type models struct {
	Catalog *provider.Catalog

	machine       *host.Machine
	catalogConfig *config.Config  // what Catalog was made from; see stillAllowed
	fixed         *provider.Model // see Options.Model

	mu     sync.Mutex
	opened map[string]*provider.Model
}

// open returns the model ref; "" is the configured model, or one found on this host.
func (ms *models) open(ctx context.Context, ref string) (*provider.Model, error) {
	if ms.fixed != nil {
		return ms.fixed, nil
	}
	ref = provider.Override(ref, ms.machine.Config().Model)
	ms.mu.Lock()
	defer ms.mu.Unlock()
	if m := ms.opened[ref]; m != nil {
		return m, nil
	}
	m, err := ms.Catalog.Open(ctx, ref)
	if errors.As(err, new(*provider.ConfigError)) || errors.As(err, new(*provider.NoModelError)) {
		err = hint.Usage(err)
	}
	if err != nil {
		return nil, err
	}
	ms.opened[ref], ms.opened[m.Ref] = m, m
	return m, nil
}

// AddEndpoint saves a server to the user's config and its key to the data folder, and puts it to use.
// No turn may be running.
func (ms *models) AddEndpoint(o config.Options, e provider.Endpoint, model string) error {
	if err := config.LoginAllowed(o, e.ID); err != nil {
		return err
	}
	draft, err := edit.AddProvider(o, e.ID, e.BaseURL, model)
	if err != nil {
		return err
	}
	if e.Key != "" {
		if err := keys.Save(ms.machine.Config().Places, e.ID, e.Key); err != nil {
			return err
		}
	}
	if err := draft.Save(); err != nil {
		return err
	}
	ms.mu.Lock()
	defer ms.mu.Unlock()
	ms.Catalog = ms.Catalog.With(e, model)
	return nil
}

// stillAllowed checks a model that was opened at start-up against any signed policy that has arrived since.
func (ms *models) stillAllowed(m *provider.Model) error {
	cfg := ms.machine.Config()
	if cfg.Edition() == ms.catalogConfig.Edition() {
		return nil
	}
	id, name, _ := strings.Cut(m.Ref, "/")
	if err := cfg.ModelAllowed(id, name); err != nil {
		return hint.Usage(err)
	}
	inUse, _ := ms.catalogConfig.Routing(id, name) // with an error, the model would not have opened
	wanted, err := cfg.Routing(id, name)
	if err == nil && wanted != nil && !reflect.DeepEqual(wanted, inUse) {
		err = hint.With(fmt.Errorf("the signed policy has changed the routing of %s", m.Ref), "Start ambit again.")
	}
	return err
}

// An allowedClient sends no request to a model that is no longer allowed.
type allowedClient struct {
	models *models
	model  *provider.Model
	next   model.Client
}

func (c allowedClient) Stream(ctx context.Context, req model.Request, on func(model.Delta)) (model.Reply, error) {
	if err := c.models.stillAllowed(c.model); err != nil {
		return model.Reply{}, err
	}
	return c.next.Stream(ctx, req, on)
}
