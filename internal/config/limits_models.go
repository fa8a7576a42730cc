package config

import (
	"slices"

	"ambit/internal/policy"
)

// LimitsModels reports whether any setting forbids some provider or model, or says how requests must be routed.
func (c *Config) LimitsModels() bool {
	for _, limit := range c.providerLimits {
		if slices.ContainsFunc(limit.rules, func(r policy.Rule) bool { return r.Action == policy.Deny }) {
			return true
		}
	}
	return len(c.modelLimits) > 0 || len(c.routes) > 0
}
