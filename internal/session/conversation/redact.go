package conversation

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	"ambit/internal/agent/transcript"
	"ambit/internal/config"
	"ambit/internal/config/keys"
	"ambit/internal/egress"
	"ambit/internal/host/files/private"
	"ambit/internal/host/tool"
	"ambit/internal/model"
	"ambit/internal/record/audit"
	"ambit/internal/redact"
)

// NewRedactor returns the redactor that cfg describes. It reads no file until it is used.
func NewRedactor(cfg *config.Config, getenv func(string) string) (*redact.Redactor, error) {
	return newRedactor(cfg, getenv, cfg.Redact)
}

func newRedactor(cfg *config.Config, getenv func(string) string, also config.Redact) (*redact.Redactor, error) {
	return redact.New(redact.Options{
		Key:         func() []byte { return placeholderKey(cfg.Places.Data) },
		Credentials: sync.OnceValue(func() []string { return credentials(cfg, getenv) }),
		Patterns:    also.Patterns, Personal: also.Personal,
	})
}

// Redactor is for text that belongs to no session. A session's own also knows the values found in it.
func (a *App) Redactor() *redact.Redactor { return a.redactor }

// Redactor also knows the values that were found in this session.
func (s *Session) Redactor() *redact.Redactor { return s.workspace.Secrets }

// client is the only way from a session to a model.
func (s *Session) client(r *role) model.Client {
	client := s.redacting(r)
	if s.app.Config.Hub != nil {
		return &teaching{secrets: s.app.Log.Secrets(), next: client}
	}
	return client
}

func (s *Session) learnAnswers(messages []transcript.Message) {
	for _, m := range messages {
		for _, part := range m.Parts {
			if part.Call != nil {
				s.Redactor().LearnAnswer(part.Call.Input, part.Call.Output)
			}
		}
	}
}

// teaching shows the audit log's redactor what the model is told, as a later call may hold a secret with nothing to mark it.
type teaching struct {
	secrets audit.Redactor
	next    model.Client
	begun   atomic.Bool
}

func (c *teaching) Stream(ctx context.Context, req model.Request, on func(model.Delta)) (model.Reply, error) {
	begun := c.begun.Swap(true)
	if !begun {
		c.secrets.Learn(req.System)
	}
	for _, m := range slices.Backward(req.Messages) {
		if begun && m.Role == model.Assistant {
			break
		}
		c.secrets.Learn(m.Text)
	}
	return c.next.Stream(ctx, req, on)
}

func (s *Session) redacting(r *role) model.Client {
	if !r.model.OffHost && !s.app.Config.Redact.Local {
		return unredacted{r}
	}
	return recalling{s, &redact.Client{Redactor: s.Redactor(), Next: r.model.Client, Counted: egress.WithRedactions}}
}

// unredacted puts off looking for secrets until something could leave the host.
type unredacted struct{ role *role }

func (c unredacted) Stream(ctx context.Context, req model.Request, on func(model.Delta)) (model.Reply, error) {
	c.role.unread.Store(&req)
	return c.role.model.Client.Stream(ctx, req, on)
}

// catchUp shows the redactor what r's model has seen unredacted.
func (s *Session) catchUp(r *role) {
	if req := r.unread.Load(); req != nil {
		s.Redactor().Learn(req.System)
		for _, m := range req.Messages {
			s.Redactor().Learn(m.Text)
		}
		r.unread.CompareAndSwap(req, nil)
	}
}

// recalling shows the redactor, once, the part of a resumed session that a summary has replaced.
type recalling struct {
	session *Session
	next    model.Client
}

func (c recalling) Stream(ctx context.Context, req model.Request, on func(model.Delta)) (model.Reply, error) {
	if s := c.session; s.summarised.Load() {
		messages, err := s.app.Store.Messages(ctx, s.loop.Session)
		if err != nil {
			return model.Reply{}, fmt.Errorf("looking for secrets in the session's earlier messages: %w", err)
		}
		s.learn(messages)
		s.summarised.Store(false)
	}
	return c.next.Stream(ctx, req, on)
}

func (s *Session) learn(messages []transcript.Message) {
	for _, m := range messages {
		for _, part := range m.Parts {
			s.Redactor().Learn(part.Text)
			if part.Call != nil {
				s.Redactor().LearnJSON(part.Call.Input)
				s.Redactor().Learn(part.Call.Output)
			}
		}
	}
	s.learnAnswers(messages)
}

var errSecretURL = errors.New("the URL holds a secret or a placeholder for one, and webfetch carries neither off this host. Fetch it without")

// webFetch is the tool, refusing a URL that would carry a secret away.
func (s *Session) webFetch(r *role, client *http.Client) tool.Tool {
	guarded := *client
	guarded.Transport = discreet{s.Redactor(), client.Transport}
	t := s.workspace.WebFetch(&guarded)
	plan := t.Plan
	t.Plan = func(arguments json.RawMessage) (*tool.Plan, error) {
		p, err := plan(arguments)
		if err != nil {
			return nil, err
		}
		u, err := url.Parse(p.Title)
		if err != nil {
			return nil, err
		}
		s.catchUp(r)
		s.catchUp(s.current.Load())
		if carries(u, func(text string) bool { return redact.Placeholder(text) != "" || s.Redactor().Holds(text) }) {
			return nil, errSecretURL
		}
		return p, nil
	}
	return t
}

// carries reports whether u leads off this host with something that holds finds.
func carries(u *url.URL, holds func(string) bool) bool {
	if ip, err := netip.ParseAddr(u.Hostname()); u.Hostname() == "localhost" || err == nil && egress.OnHost(ip.String()) {
		return false
	}
	plain, _ := url.PathUnescape(u.String())
	return holds(u.String()) || holds(plain)
}

// discreet holds redirects to the values already known. A token that a server makes for its own redirect is none of ours.
type discreet struct {
	secrets *redact.Redactor
	next    http.RoundTripper
}

func (d discreet) RoundTrip(req *http.Request) (*http.Response, error) {
	if carries(req.URL, d.secrets.Knows) {
		return nil, errSecretURL
	}
	return d.next.RoundTrip(req)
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
	for _, name := range secretVars(cfg) {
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
				values = append(values, value[strings.LastIndexByte(strings.TrimSpace(value), ' ')+1:]) // without "Bearer"
			}
		}
	}
	return values
}

// describesClient reports whether a header is one of the usual ones that hold no secret.
func describesClient(header string) bool {
	header = strings.ToLower(header)
	for _, end := range []string{"referer", "title", "user-agent", "content-type", "accept", "version", "beta", "origin", "host", "name"} {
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
	return []string{cmp.Or(password, u.User.Username()), base64.StdEncoding.EncodeToString([]byte(u.User.Username() + ":" + password))}
}
