// Package configured makes the redactor that a config describes.
//
// Package redact finds secrets by their shape. This one adds those that ambit holds itself, whatever they look like:
// providers' keys, the tokens of MCP servers and of the bridge, and the passwords in proxies' addresses.
package configured

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/base64"
	"io"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"

	"ambit/internal/config"
	"ambit/internal/config/keys"
	"ambit/internal/host/files/private"
	"ambit/internal/mcp"
	"ambit/internal/model/provider"
	"ambit/internal/redact"
)

// Redactor returns the redactor for what leaves this host. It reads no file until it is used.
func Redactor(cfg *config.Config, getenv func(string) string) (*redact.Redactor, error) {
	return newRedactor(cfg, getenv, cfg.Redact)
}

// LogRedactor returns the audit log's. It takes only trusted patterns, so a project cannot blank out the record.
func LogRedactor(cfg *config.Config, getenv func(string) string) (*redact.Redactor, error) {
	return newRedactor(cfg, getenv, config.Redact{Patterns: cfg.Redact.Trusted})
}

func newRedactor(cfg *config.Config, getenv func(string) string, also config.Redact) (*redact.Redactor, error) {
	return redact.New(redact.Options{
		Key:         func() []byte { return placeholderKey(cfg.Places.Data) },
		Credentials: sync.OnceValue(func() []string { return credentials(cfg, getenv) }),
		Patterns:    also.Patterns, Personal: also.Personal,
	})
}

// SecretVars names the variables that no command gets, and whose values are redacted.
func SecretVars(cfg *config.Config) []string {
	return append(provider.KeyVars(cfg),
		"OPENCODE_SERVER_PASSWORD", "AMBIT_DISCORD_TOKEN", "KIMAKI_BOT_TOKEN", "AMBIT_HUB_TOKEN")
}

// placeholderKey reads the key, or makes it. If it cannot, placeholders are as safe, but last only for this run.
func placeholderKey(data string) []byte {
	if private.Mkdir(data) != nil {
		return nil
	}
	f, err := private.Open(data+"/redact.key", os.O_RDWR|os.O_CREATE)
	if err != nil {
		return nil
	}
	defer f.Close()
	if syscall.Flock(int(f.Fd()), syscall.LOCK_EX) != nil {
		return nil
	}
	key, _ := io.ReadAll(io.LimitReader(f, 1024))
	if key = bytes.TrimSpace(key); len(key) < 26 {
		key = []byte(rand.Text())
		_, _ = f.WriteAt(key, 0)
	}
	return key
}

// credentials lists every secret that ambit holds.
func credentials(cfg *config.Config, getenv func(string) string) []string {
	bot, _ := keys.DiscordToken(cfg.Places, getenv) // there may be none
	values := append(keys.Secrets(cfg.Places), bot)
	for _, name := range SecretVars(cfg) {
		values = append(values, getenv(name))
	}
	for _, name := range []string{"http_proxy", "https_proxy", "all_proxy"} {
		values = append(values, urlSecrets(getenv(name))...)
		values = append(values, urlSecrets(getenv(strings.ToUpper(name)))...)
	}
	values = append(values, mcpSecrets(cfg)...)
	for _, p := range cfg.Providers {
		values = append(append(values, p.APIKey), urlSecrets(p.BaseURL)...)
		for name, value := range p.Headers {
			if !describesClient(name) {
				afterScheme := strings.LastIndexByte(strings.TrimSpace(value), ' ') + 1 // as in "Bearer KEY"
				values = append(values, value[afterScheme:])
			}
		}
	}
	return values
}

// describesClient reports whether a header is one of the usual ones that hold no secret.
func describesClient(header string) bool {
	header = strings.ToLower(header)
	for _, end := range []string{
		"referer", "title", "user-agent", "content-type", "accept", "version", "beta", "origin", "host", "name",
	} {
		if strings.HasSuffix(header, end) {
			return true
		}
	}
	return false
}

// urlSecrets returns a URL's password, also as the Basic scheme sends it.
func urlSecrets(text string) []string {
	if !strings.Contains(text, "://") {
		text = "http://" + text
	}
	u, err := url.Parse(text)
	if err != nil || u.User == nil {
		return nil
	}
	password, _ := u.User.Password()
	basic := base64.StdEncoding.EncodeToString([]byte(u.User.Username() + ":" + password))
	return []string{cmp.Or(password, u.User.Username()), basic}
}

// mcpSecrets lists the servers' keys and tokens.
func mcpSecrets(cfg *config.Config) []string {
	values := mcp.Tokens{Dir: cfg.Places.Data}.Secrets()
	secret := func(name string) bool {
		name = strings.ToUpper(name)
		endings := []string{"KEY", "TOKEN", "SECRET", "PASSWORD", "PASS", "_PAT"}
		return slices.ContainsFunc(endings, func(end string) bool { return strings.HasSuffix(name, end) })
	}
	for _, s := range cfg.MCP {
		values = append(append(values, s.OAuth.ClientSecret), urlSecrets(s.URL)...)
		for name, value := range s.Headers {
			if value = strings.TrimSpace(value); !describesClient(name) {
				values = append(values, value[strings.LastIndexByte(value, ' ')+1:]) // without "Bearer"
			}
		}
		for name, value := range s.Environment {
			if secret(name) {
				values = append(values, value)
			}
		}
		if u, err := url.Parse(s.URL); err == nil {
			for name, given := range u.Query() {
				if secret(name) {
					values = append(values, given...)
				}
			}
		}
	}
	return values
}
