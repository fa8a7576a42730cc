package conversation

import (
	"context"
	"fmt"
	"reflect"
	"strings"

	"ambit/internal/agent"
	"ambit/internal/model"
	"ambit/internal/model/provider"
	"ambit/internal/text/hint"
)

// announce tells the person, before m gets anything, if it is off this host. Every change of model comes here.
// before is the model that had the work until now, or nil as a session opens.
func (s *Session) announce(m, before *provider.Model) {
	if !m.OffHost || before != nil && before.Ref == m.Ref {
		return
	}
	text := fmt.Sprintf("The model %s is off this host: what the agent reads goes to %s.", m.Ref, m.Endpoint)
	if before != nil {
		text += " So does what it is given of this conversation."
	}
	s.emit(agent.Event{Session: s.loop.Session, What: agent.Notice{Text: text, Urgent: before != nil}})
}

// stillAllowed holds a model that was opened under the config at the start to a signed policy that has come since.
func (a *App) stillAllowed(m *provider.Model) error {
	cfg := a.ruleConfig()
	if cfg.Edition() == a.Config.Edition() {
		return nil
	}
	id, name, _ := strings.Cut(m.Ref, "/")
	if err := cfg.ModelAllowed(id, name); err != nil {
		return &hint.UsageError{Err: err}
	}
	inUse, _ := a.Config.Routing(id, name) // with an error, the model would not have opened
	wanted, err := cfg.Routing(id, name)
	if err == nil && wanted != nil && !reflect.DeepEqual(wanted, inUse) {
		err = hint.With(fmt.Errorf("the signed policy has changed the routing of %s", m.Ref), "Start ambit again.")
	}
	return err
}

// permitted sends no request to a model that is no longer allowed.
type permitted struct {
	app   *App
	model *provider.Model
	next  model.Client
}

func (c permitted) Stream(ctx context.Context, req model.Request, on func(model.Delta)) (model.Reply, error) {
	if err := c.app.stillAllowed(c.model); err != nil {
		return model.Reply{}, err
	}
	return c.next.Stream(ctx, req, on)
}
