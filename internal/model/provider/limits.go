package provider

import "slices"

// permits refuses a model that the config forbids, that cannot be used as it is named, or whose routing could not go
// with its requests.
func (s *server) permits(name string) error {
	if err := s.cfg.ModelAllowed(s.id, name); err != nil {
		return &ConfigError{err}
	}
	if err := s.checkVariant(name); err != nil {
		return err
	}
	if _, _, err := s.cataloguedProtocol(name); err != nil {
		return err
	}
	routing, err := s.cfg.Routing(s.id, name)
	if err != nil {
		return &ConfigError{err}
	}
	if routing != nil && s.protocolOf(name) != chatAPI {
		return s.cannotRoute("this provider's API")
	}
	return nil
}

func (s *server) cannotRoute(by string) error {
	source, _ := s.cfg.RoutingSource(s.id)
	return configError(`Remove it, or reach OpenRouter directly, with the package "@openrouter/ai-sdk-provider".`,
		"provider %q has routing (%s), which cannot be sent through %s", s.id, source, by)
}

// allowed leaves out of a list the models that the config forbids.
func (s *server) allowed(models []Listing) []Listing {
	return slices.DeleteFunc(models, func(l Listing) bool { return s.cfg.ModelAllowed(s.id, l.Model) != nil })
}
