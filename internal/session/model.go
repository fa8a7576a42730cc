package session

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"ambit/internal/config/edit"
	"ambit/internal/model/provider"
	"ambit/internal/text/hint"
)

// firstModel leads from no model to a session with one, and saves the choice. Backing out returns missing.
func (c *Console) firstModel(ctx context.Context, missing error) error {
	c.ui.Say(Note{Title: "ambit needs a model", Text: strings.ReplaceAll(hint.Of(missing), ",\n", ", ")})
	for {
		o := c.opts.Session
		ref, err := c.chooseModel(ctx, "")
		if o.Model = ref; err == nil {
			err = c.start(ctx, o)
		}
		switch {
		case errors.Is(err, ErrCancelled):
			return missing
		case ctx.Err() != nil && err != nil:
			return ctx.Err()
		case err != nil:
			c.complain(err)
			continue
		}
		draft, err := edit.SetModel(c.opts.Config, ref)
		if err == nil {
			err = draft.Save()
		}
		if err != nil { // the session works all the same
			c.complain(err)
		} else {
			c.ui.Say(Note{Tone: Good, Text: fmt.Sprintf("Saved %s as your model in %s.", ref, c.userConfig())})
		}
		return nil
	}
}

func (c *Console) complain(err error) {
	c.ui.Say(Note{Tone: Warning, Text: strings.TrimSpace(err.Error() + "\n" + hint.Of(err))})
}

func (c *Console) userConfig() string { return c.app.Tilde(c.app.Config().Places.UserConfig) }

func (c *Console) pickModel(ctx context.Context, ref string) (err error) {
	s := c.session()
	if ref == "" {
		ref, err = c.chooseModel(ctx, s.Model().Ref)
	} else if !strings.Contains(ref, "/") {
		ref, err = c.findModel(ctx, ref)
	}
	if err != nil {
		return err
	}
	if err := s.SwitchModel(ctx, c.app.Operator(), ref); err != nil {
		return err
	}
	c.ui.Say(Note{Tone: Good, Text: "The model is now " + s.Model().Ref + "."})
	return nil
}

// findModel completes a name that lacks its provider, if only one has such a model.
func (c *Console) findModel(ctx context.Context, name string) (string, error) {
	found, err := c.app.Catalog.List(ctx)
	found = slices.DeleteFunc(found, func(l provider.Listing) bool { return strings.TrimSuffix(l.Model, ":latest") != name })
	if len(found) != 1 {
		return name, err
	}
	return found[0].Ref(), err
}

// chooseModel offers the known models and the ways to get one. Backing out of one of those returns to the list.
func (c *Console) chooseModel(ctx context.Context, current string) (string, error) {
	for {
		found, err := c.app.Catalog.List(ctx)
		if err != nil {
			return "", err
		}
		menu := Menu{Title: "Choose a model"}
		var ways []func(context.Context) (string, error)
		offer := func(item Item, way func(context.Context) (string, error)) {
			menu.Items, ways = append(menu.Items, item), append(ways, way)
		}
		for i, l := range found {
			if l.Ref() == current {
				menu.Selected = i
			}
			menu.Careful = menu.Careful || l.OffHost
			offer(Item{l.Ref(), describeModel(l)}, func(context.Context) (string, error) { return l.Ref(), nil })
		}
		if c.app.Catalog.OllamaRunning(ctx) {
			offer(Item{"Pull a model", "through the Ollama on this host"}, c.pull)
		}
		offer(Item{"Enter an endpoint", "any OpenAI-compatible server"}, c.enterEndpoint)
		offer(Item{"Look again", "after starting a server on this host"}, func(context.Context) (string, error) { return "", ErrCancelled })
		choice, err := c.ui.Choose(ctx, menu)
		if err != nil {
			return "", err
		}
		if ref, err := ways[choice](ctx); !errors.Is(err, ErrCancelled) {
			return ref, err
		}
	}
}

func describeModel(l provider.Listing) string {
	detail := "on this host"
	if l.OffHost {
		detail = "OFF this host"
	}
	if l.Loaded {
		detail += ", loaded"
	}
	if l.Window > 0 {
		detail += fmt.Sprintf(", %d tokens", l.Window)
	}
	return detail
}

func (c *Console) pull(ctx context.Context) (string, error) {
	menu := Menu{Title: "Ollama downloads the model from the internet. Which one?", Careful: true}
	for _, s := range provider.Suggestions() {
		menu.Items = append(menu.Items, Item{s.Name, "about " + s.Size + "; " + s.Remark})
	}
	menu.Items = append(menu.Items, Item{"Another", "it must be able to call tools"})
	choice, err := c.ui.Choose(ctx, menu)
	if err != nil {
		return "", err
	}
	name := menu.Items[choice].Label
	if choice == len(menu.Items)-1 {
		if name, err = c.require(ctx, Field{Title: "The model's name", Example: menu.Items[0].Label}); err != nil {
			return "", err
		}
	}
	label := "Pulling " + name
	c.ui.Progress(label, 0, 0)
	return c.app.Catalog.Pull(ctx, name, func(done, total int64) { c.ui.Progress(label, done, total) })
}

// require is Input, where no text means backing out.
func (c *Console) require(ctx context.Context, f Field) (string, error) {
	text, err := c.ui.Input(ctx, f)
	if text = strings.TrimSpace(text); err == nil && text == "" {
		err = ErrCancelled
	}
	return text, err
}

func (c *Console) enterEndpoint(ctx context.Context) (string, error) {
	address, err := c.require(ctx, Field{Title: "The server's address", Example: "http://10.0.0.5:8080/v1"})
	if err != nil {
		return "", err
	}
	e, err := c.app.Catalog.Endpoint(address)
	if err != nil {
		return "", err
	}
	if e.OffHost && strings.HasPrefix(e.BaseURL, "http:") {
		c.ui.Say(Note{Tone: Warning, Text: e.BaseURL + " is off this host and not encrypted: the key and the conversation can be read on the way."})
	}
	if e.Key, err = c.ui.Input(ctx, Field{Title: "Its API key, or Enter for none", Secret: true}); err != nil {
		return "", err
	}
	e.Key = strings.TrimSpace(e.Key)
	name, err := c.servedModel(ctx, e)
	if err != nil {
		return "", err
	}
	if err := c.app.AddEndpoint(c.opts.Config, e, name); err != nil {
		return "", err
	}
	c.ui.Say(Note{Tone: Good, Text: fmt.Sprintf("Saved %s as the provider %q in %s.", e.BaseURL, e.ID, c.userConfig())})
	return e.ID + "/" + name, nil
}

func (c *Console) servedModel(ctx context.Context, e provider.Endpoint) (string, error) {
	found, err := c.app.Catalog.With(e).ListProvider(ctx, e.ID)
	switch {
	case err != nil && !provider.Unlisted(err):
		return "", hint.With(err, "Nothing was saved. Check the address and the key, then enter them again.")
	case len(found) == 0:
		return c.require(ctx, Field{Title: "The server lists no models. The model's name"})
	case len(found) == 1:
		return found[0].Model, nil
	}
	menu := Menu{Title: "Its models"}
	for _, l := range found {
		menu.Items = append(menu.Items, Item{l.Model, describeModel(l)})
	}
	choice, err := c.ui.Choose(ctx, menu)
	if err != nil {
		return "", err
	}
	return found[choice].Model, nil
}
