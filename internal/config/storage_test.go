package config

import (
	"testing"
	"time"

	"filippo.io/age"
)

func TestStorageLayers(t *testing.T) {
	recipient := func() string {
		id, err := age.GenerateX25519Identity()
		if err != nil {
			t.Fatal(err)
		}
		return id.Recipient().String()
	}
	h := newHost(t, files{
		machineFile: `{"storage": {"recipients": ["` + recipient() +
			`"], "retention": "90d", "ephemeral": true}, "audit": {"forward": "journald"}}`,
		userFile: `{"storage": {"recipients": "{file:keys}", "retention": ` +
			`"2 weeks", "ephemeral": false}, "audit": {"forward": "syslog", "socket": "/mine"}}`,
		projectFile:                  `{"storage": {"retention": "1s"}}`,
		"home/.config/opencode/keys": "# the team\r\n" + recipient() + "\r\n" + recipient() + "\r\n",
	})
	h.env["OPENCODE_CONFIG_CONTENT"] = `{"storage": {"recipients": []}}`
	h.Project = TrustOnce
	cfg := h.load()
	s := cfg.Storage
	if len(s.Recipients) != 3 || time.Duration(s.Retention) != 14*24*time.Hour || !s.Ephemeral.On ||
		cfg.Audit != (Audit{Forward: "journald"}) {
		t.Errorf("%+v %+v", s, cfg.Audit)
	}
	h.write(files{projectFile: `{"storage": {"recipients": ["` + recipient() + `"]}}`})
	h.refuses("a project cannot set storage.recipients")
	h.Project = RestrictionsOnly
	if got := h.load().Storage.Recipients; len(got) != 3 {
		t.Errorf("%q", got)
	}
	h.write(files{machineFile: `{"storage": {"ephemeral": "forbidden"}}`})
	h.Ephemeral = true
	h.refuses("forbids ephemeral")
}

func TestBadStorageSettingsAreRefused(t *testing.T) {
	for setting, want := range map[string]string{
		`"recipients": ["AGE-SECRET-KEY-1ABC"]`: "private key",
		`"recipients": ["{env:UNSET}"]`:         "no key in it",
		`"recipient": ["age1"]`:                 "did you mean",
		`"retention": 30`:                       "30d",
		`"retention": "6m"`:                     "30d",
		`"retention": "0d"`:                     "above zero",
		`"retention": "-1d"`:                    "30d",
	} {
		newHost(t, files{userFile: `{"storage": {` + setting + `}}`}).refuses(want)
	}
}
