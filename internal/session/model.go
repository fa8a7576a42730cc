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

// firstModel helps a person who has no model to choose one, opens the session with it, and saves the choice. If they
// back out, it returns missing.
func (t *turn) firstModel(ctx context.Context, missing error) error {
	t.say(Note{Title: "ambit needs a model", Text: strings.ReplaceAll(hint.Of(missing), ",\n", ", ")})
	for {
		o := t.opts.Session
		ref, err := t.chooseModel(ctx, "")
		if o.Model = ref; err == nil {
			err = t.start(ctx, o)
		}
		switch {
		case errors.Is(err, errBackedOut):
			return missing
		case ctx.Err() != nil && err != nil:
			return ctx.Err()
		case err != nil:
			t.sayError(err)
			continue
		}
		draft, err := edit.SetModel(t.opts.Config, ref)
		if err == nil {
			err = draft.Save()
		}
		if err != nil { // the session works all the same
			t.sayError(err)
		} else {
			t.say(Note{Tone: Good, Text: fmt.Sprintf("Saved %s as your model in %s.", ref, t.userConfig())})
		}
		return nil
	}
}

func (t *turn) sayError(err error) {
	t.say(Note{Tone: Warning, Text: strings.TrimSpace(err.Error() + "\n" + hint.Of(err))})
}

func (t *turn) userConfig() string { return t.app.Tilde(t.app.Config().Places.UserConfig) }

func (t *turn) pickModel(ctx context.Context, ref string) (err error) {
	s := t.conversation()
	if ref == "" {
		ref, err = t.chooseModel(ctx, s.Model().Ref)
	} else if !strings.Contains(ref, "/") {
		ref, err = t.findModel(ctx, ref)
	}
	if err != nil {
		return err
	}
	if err := s.SwitchModel(ctx, t.author(), ref); err != nil {
		return err
	}
	t.say(Note{Tone: Good, Text: "The model is now " + s.Model().Ref + "."})
	return nil
}

// findModel completes a name that lacks its provider, if only one has such a model.
func (t *turn) findModel(ctx context.Context, name string) (string, error) {
	found, err := t.app.Catalog.List(ctx)
	found = slices.DeleteFunc(found, func(l provider.Listing) bool {
		return strings.TrimSuffix(l.Model, ":latest") != name
	})
	if len(found) != 1 {
		return name, err
	}
	return found[0].Ref(), err
}

// chooseModel offers the known models and the ways to get one. Backing out of one of those returns to the list.
func (t *turn) chooseModel(ctx context.Context, current string) (string, error) {
	for {
		found, err := t.app.Catalog.List(ctx)
		if err != nil {
			return "", err
		}
		menu := choices{Title: "Choose a model"}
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
		if t.app.Catalog.OllamaRunning(ctx) {
			offer(Item{"Pull a model", "through the Ollama on this host"}, t.pull)
		}
		offer(Item{"Enter an endpoint", "any OpenAI-compatible server"}, t.enterEndpoint)
		offer(Item{"Look again", "after starting a server on this host"}, func(context.Context) (string, error) {
			return "", errBackedOut
		})
		choice, err := t.choose(ctx, menu)
		if err != nil {
			return "", err
		}
		if ref, err := ways[choice](ctx); !errors.Is(err, errBackedOut) {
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

func (t *turn) pull(ctx context.Context) (string, error) {
	menu := choices{Title: "Ollama downloads the model from the internet. Which one?", Careful: true}
	for _, s := range provider.Suggestions() {
		menu.Items = append(menu.Items, Item{s.Name, "about " + s.Size + "; " + s.Remark})
	}
	menu.Items = append(menu.Items, Item{"Another", "it must be able to call tools"})
	choice, err := t.choose(ctx, menu)
	if err != nil {
		return "", err
	}
	name := menu.Items[choice].Label
	if choice == len(menu.Items)-1 {
		if name, err = t.require(ctx, field{Title: "The model's name", Example: menu.Items[0].Label}); err != nil {
			return "", err
		}
	}
	label := "Pulling " + name
	progress := func(done, total int64) { t.emit(Event{Progress: &Progress{label, done, total}}) }
	progress(0, 0)
	return t.app.Catalog.Pull(ctx, name, progress)
}

// require is like fill, but treats an empty answer as backing out.
func (t *turn) require(ctx context.Context, f field) (string, error) {
	text, err := t.fill(ctx, f)
	if text = strings.TrimSpace(text); err == nil && text == "" {
		err = errBackedOut
	}
	return text, err
}

func (t *turn) enterEndpoint(ctx context.Context) (string, error) {
	address, err := t.require(ctx, field{Title: "The server's address", Example: "http://10.0.0.5:8080/v1"})
	if err != nil {
		return "", err
	}
	e, err := t.app.Catalog.Endpoint(address)
	if err != nil {
		return "", err
	}
	if e.OffHost && strings.HasPrefix(e.BaseURL, "http:") {
		t.say(Note{
			Tone: Warning,
			Text: e.BaseURL +
				" is off this host and not encrypted: the key and the conversation can be read on the way.",
		})
	}
	if e.Key, err = t.fill(ctx, field{Title: "Its API key, or Enter for none", Secret: true}); err != nil {
		return "", err
	}
	e.Key = strings.TrimSpace(e.Key)
	name, err := t.servedModel(ctx, e)
	if err != nil {
		return "", err
	}
	if err := t.app.AddEndpoint(t.opts.Config, e, name); err != nil {
		return "", err
	}
	t.say(Note{Tone: Good, Text: fmt.Sprintf("Saved %s as the provider %q in %s.", e.BaseURL, e.ID, t.userConfig())})
	return e.ID + "/" + name, nil
}

func (t *turn) servedModel(ctx context.Context, e provider.Endpoint) (string, error) {
	found, err := t.app.Catalog.With(e).ListProvider(ctx, e.ID)
	switch {
	case err != nil && !provider.NoSuchEndpoint(err):
		return "", hint.With(err, "Nothing was saved. Check the address and the key, then enter them again.")
	case len(found) == 0:
		return t.require(ctx, field{Title: "The server lists no models. The model's name"})
	case len(found) == 1:
		return found[0].Model, nil
	}
	menu := choices{Title: "Its models"}
	for _, l := range found {
		menu.Items = append(menu.Items, Item{l.Model, describeModel(l)})
	}
	choice, err := t.choose(ctx, menu)
	if err != nil {
		return "", err
	}
	return found[choice].Model, nil
}
