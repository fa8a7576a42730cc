package config

import (
	"slices"

	"ambit/internal/host/files/fspath"
	"ambit/internal/policy"
)

// CheckSyntax returns an error unless data is JSONC within the limits of a config file.
func CheckSyntax(name string, data []byte) error {
	_, err := parseJSONC(name, data)
	return err
}

// LoadDraft is Load with draft in place of the user's ambit.json(c), and only the restrictions of the project.
func LoadDraft(o Options, draft []byte) (*Config, error) {
	o.Project, o.draft = RestrictionsOnly, draft
	return Load(o)
}

// drafted reports whether path is the user's file, or a folder above it, while a draft stands in for that file.
func (l *loader) drafted(path string) bool {
	return l.draft != nil && fspath.Within(l.places.UserConfig, fspath.Real(path))
}

func (l *loader) read(path string) ([]byte, error) {
	if l.drafted(path) {
		return l.draft, nil
	}
	return ReadFile(path)
}

// UserLayer returns the place in c.Layers of the rules of the user's ambit.json(c), or -1.
func (c *Config) UserLayer() int {
	return slices.IndexFunc(c.Layers, func(l policy.Layer) bool {
		return fspath.Real(l.Rules[0].Source.File) == c.Places.UserConfig
	})
}
