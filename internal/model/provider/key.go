package provider

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"ambit/internal/config"
	"ambit/internal/config/keys"
)

const azureID = "azure"

// azureBase returns the v1 API of the resource that the config or the environment names.
func (c *Catalog) azureBase(p config.Provider) (string, error) {
	if base := strings.TrimRight(p.BaseURL, "/"); base != "" {
		u, err := url.Parse(base)
		if err == nil && inAzure(u) && (u.Path == "" || u.Path == "/openai") {
			return u.Scheme + "://" + u.Host + "/openai/v1", nil
		}
		return base, nil
	}
	name := strings.TrimSpace(cmp.Or(p.Resource, c.getenv("AZURE_RESOURCE_NAME")))
	if !regexp.MustCompile(`^[A-Za-z0-9-]+$`).MatchString(name) {
		return "", configError(
			"Set AZURE_RESOURCE_NAME, or the provider's options.resourceName, to the NAME in NAME.openai.azure.com.",
			"the provider needs the name of a resource, in letters, digits and hyphens")
	}
	return "https://" + name + ".openai.azure.com/openai/v1", nil
}

func inAzure(u *url.URL) bool {
	domains := []string{".openai.azure.com", ".cognitiveservices.azure.com", ".services.ai.azure.com"}
	return u.Scheme == "https" &&
		slices.ContainsFunc(domains, func(suffix string) bool { return strings.HasSuffix(u.Hostname(), suffix) })
}

// key returns the key for s. If a key was held back, it also returns what to say after a 401. A service's usual
// variable goes only to that service's own address. If a project sets the address, p keeps only the key and headers
// that the project itself gives.
func (c *Catalog) key(s *server, p *config.Provider, known preset) (key, withheld string, err error) {
	stored, usual := c.keys[s.id], c.usualKey(known)
	// Anyone can own an Azure resource, so there the address proves nothing.
	own := s.hosted && (known.id != azureID || !p.ProjectURL)
	if !own && usual != "" {
		withheld = known.keyVars[0] + " goes only to the service's own address."
	}
	if given := p.ByProject; !own && p.ProjectURL {
		headers := map[string]string{}
		for _, name := range given.Headers {
			headers[name] = p.Headers[name]
		}
		switch {
		case stored != "":
			withheld = "The stored key was not sent, because the project's config set this address."
		case cmp.Or(p.APIKey, c.namedKey(*p)) != "" || len(p.Headers) > len(headers):
			withheld = "Your own config's key and headers were not sent, because the project's config set this address."
		case !s.hosted:
			withheld = cmp.Or(withheld, "The project's config set this address, so it gets no key of yours.")
		}
		stored, p.APIKey, p.KeyVars, p.Headers = "", given.APIKey, given.KeyVars, headers
	}
	if key = cmp.Or(p.APIKey, stored, c.namedKey(*p)); own {
		key = cmp.Or(key, usual)
	}
	switch {
	case key != "":
		return strings.TrimSpace(key), "", nil
	case withheld != "":
		next := fmt.Sprintf(`To use a key of yours here, give that same address in your own config: `+
			`"provider": {%q: {"options": {"baseURL": "URL"}}}`, s.id)
		if !p.ProjectURL {
			next = fmt.Sprintf("To use a key here, run `ambit auth login %s`, or set the provider's apiKey.", s.id)
		} else if c.keys[s.id] == "" {
			next += fmt.Sprintf("\nThen run `ambit auth login %s`, or set its apiKey there.", s.id)
		}
		return "", withheld + "\n" + next, nil
	case !s.hosted || len(p.Headers) > 0:
		return "", "", nil
	}
	next := fmt.Sprintf("Run `ambit auth login %s`, or set %s.", s.id, known.keyVars[0])
	return "", "", c.explainMissingKey(s.id, configError(next, "provider %q has no key", s.id), next)
}

// explainMissingKey returns err, or a better one if the provider has a login that ambit cannot use.
func (c *Catalog) explainMissingKey(id string, err error, next string) error {
	if file := keys.OAuthLogin(c.cfg.Places, id); file != "" {
		return configError("It needs an API key. "+next,
			"provider %q has only an OAuth login (in %s), which is opencode's own and ambit does not use", id, file)
	}
	return err
}

func (c *Catalog) usualKey(known preset) string {
	for _, name := range known.keyVars {
		if key := strings.TrimSpace(c.getenv(name)); key != "" {
			return key
		}
	}
	return ""
}

// namedKey returns the key in a variable that the provider's config names for no header.
func (c *Catalog) namedKey(p config.Provider) string {
	inHeaders := strings.Join(slices.Collect(maps.Values(p.Headers)), "\n")
	for _, name := range p.KeyVars {
		if value := strings.TrimSpace(c.getenv(name)); !strings.Contains(inHeaders, value) {
			return value
		}
	}
	return ""
}
