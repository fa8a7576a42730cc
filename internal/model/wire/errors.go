package wire

import (
	"cmp"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"ambit/internal/model"
	"ambit/internal/text"
	"ambit/internal/text/hint"
	"ambit/internal/text/printable"
)

// How often a request is made in all.
const (
	attempts       = 5
	busyAttempts   = 8 // about a minute: time for a model to load or a rate limit to lift
	silentAttempts = 2
)

// A TransientError is a failure that another attempt may get past.
type TransientError struct {
	Err      error
	Attempts int            // worth making in all
	After    *time.Duration // the wait that the server asked for, if any
}

func (e *TransientError) Error() string { return e.Err.Error() }
func (e *TransientError) Unwrap() error { return e.Err }

// A ServerError is a refusal in the server's words.
type ServerError struct {
	Endpoint string
	Status   int // 0 for an error inside a stream that names none
	Message  string
}

func (e *ServerError) Error() string {
	what := "reported an error"
	if e.Status != 0 {
		what = strings.TrimSpace(fmt.Sprintf("answered %d %s", e.Status, http.StatusText(e.Status)))
	}
	return strings.TrimSuffix(fmt.Sprintf("the model server at %s %s: %s", e.Endpoint, what, e.Message), ": ")
}

// An UnreachableError says that no answer came at all.
type UnreachableError struct {
	Endpoint string
	Err      error
}

func (e *UnreachableError) Error() string {
	return fmt.Sprintf("cannot reach the model server at %s: %v", e.Endpoint, e.Err)
}
func (e *UnreachableError) Unwrap() error { return e.Err }

func (e Endpoint) checkURL() string {
	return fmt.Sprintf("Check the baseURL of provider %q in the config; it usually ends in /v1.", e.Provider)
}

func (e Endpoint) silent(idle time.Duration) error {
	return &TransientError{Attempts: silentAttempts, Err: hint.Withf(
		fmt.Errorf("the model server at %s sent nothing for %s, keep-alives aside", e, idle),
		"Check the server's load and log. If the model is only slow, raise options.timeout (ms) of provider %q.",
		e.Provider)}
}

// unreachable retries only what a working server can cause. A wrong address fails at once.
func (e Endpoint) unreachable(cause error) error {
	if wrapped, ok := errors.AsType[*url.Error](cause); ok {
		cause = wrapped.Err // its URL may hold a key
	}
	err := &UnreachableError{e.String(), cause}
	op, _ := errors.AsType[*net.OpError](cause)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](cause)
	_, notTLS := errors.AsType[tls.RecordHeaderError](cause)
	switch {
	case op != nil && op.Op == "proxyconnect":
		return hint.With(err, "Check HTTPS_PROXY and HTTP_PROXY, or add the server to NO_PROXY.")
	case errors.Is(cause, syscall.ECONNREFUSED):
		err.Err = syscall.ECONNREFUSED
		return hint.Withf(err,
			"Start the server (for Ollama: `ollama serve`), or check the baseURL of provider %q in the config.",
			e.Provider)
	case untrusted:
		return hint.With(err,
			"If the server has a private certificate authority, "+
				"name its file in tls.ca in the config, or in SSL_CERT_FILE.")
	case notTLS, errors.Is(cause, http.ErrSchemeMismatch), op != nil && op.Op == "dial":
		return hint.With(err, e.checkURL())
	}
	if errors.Is(cause, io.EOF) {
		err.Err = errors.New("it closed the connection")
	}
	return &TransientError{Attempts: attempts, Err: hint.With(err, "Check the server's log and the network.")}
}

// A Problem is the "error" of an answer: a string or an object, depending on the server.
type Problem struct {
	Message string
	Kinds   [2]string // its type and code
	Status  int
	Window  int
}

// UnmarshalJSON takes what it can, because a field of an odd type must not hide the rest.
func (p *Problem) UnmarshalJSON(data []byte) error {
	if json.Unmarshal(data, &p.Message) == nil {
		return nil
	}
	var object struct {
		Message, Type string
		Code          json.RawMessage
		Window        int                  `json:"n_ctx"`
		Metadata      struct{ Raw string } // where OpenRouter puts the words of the provider behind it
	}
	_ = json.Unmarshal(data, &object)
	if raw := object.Metadata.Raw; raw != "" {
		var inner struct{ Error struct{ Message string } }
		_ = json.Unmarshal([]byte(raw), &inner)
		object.Message = cmp.Or(inner.Error.Message, raw)
	}
	code := strings.Trim(string(object.Code), `"`)
	*p = Problem{Message: object.Message, Kinds: [2]string{object.Type, code}, Window: object.Window}
	if status, _ := strconv.Atoi(code); status >= 400 && status < 600 {
		p.Status = status
	}
	if p.Message == "" && string(data) != "{}" {
		p.Message = string(data)
	}
	return nil
}

func (p Problem) is(kind string) bool { return p.Kinds[0] == kind || p.Kinds[1] == kind }

// overRate reports whether the refusal is about an account's tokens in a period, which some vendors send as a 413.
func (p Problem) overRate() bool {
	const words = `(?i)rate.limit|tokens per (minute|hour|day)`
	return regexp.MustCompile(words).MatchString(p.Kinds[0] + " " + p.Kinds[1] + " " + p.Message)
}

// overflow goes by the error's type where the server gives one. Most have only words for it.
func (p Problem) overflow() *model.OverflowError {
	const (
		phrases = `(?i)maximum (context|model) length|exceeds? the (available |model's )?context|` +
			`context (length|size|window) (has been )?exceeded|` +
			`context length (is|of) only|greater than the context length|` +
			`n_keep.*n_ctx|prompt is too long|prompt too long|` +
			`exceed context limit|input token count.*exceeds|reduce the length of the messages|maximum prompt length|` +
			`exceeded model token limit|context window exceeds limit|prompt exceeds max length|` +
			`longer than the model.s context length|input is too long`
		number = `(?i)(?:context length (?:is only|is|of only)|model length of|n_ctx:?|context size|tokens >|` +
			`tokens allowed|prompt length is|model token limit:|model.s context length|max size:) \(?(\d+)`
		// Most 413s are a proxy's limit on bytes, which a summary might never meet.
		aboutTokens = `(?i)\d tokens|context (length|size|window)|prompt`
	)
	if p.Status == http.StatusTooManyRequests || p.overRate() {
		return nil
	}
	says := func(pattern string) bool { return regexp.MustCompile(pattern).MatchString(p.Message) }
	typed := p.is("exceed_context_size_error") || p.is("context_length_exceeded")
	if !typed && !says(phrases) && (p.Status != http.StatusRequestEntityTooLarge || !says(aboutTokens)) {
		return nil
	}
	if match := regexp.MustCompile(number).FindStringSubmatch(p.Message); match != nil && p.Window == 0 {
		p.Window, _ = strconv.Atoi(match[1])
	}
	return &model.OverflowError{Window: p.Window}
}

func (e Endpoint) refusal(status int, header http.Header, body []byte) error {
	var p Problem
	var envelope struct{ Error *Problem }
	var list []json.RawMessage
	if json.Unmarshal(body, &list) == nil && len(list) == 1 { // Google's
		body = list[0]
	}
	if json.Unmarshal(body, &envelope) == nil && envelope.Error != nil {
		p = *envelope.Error
	} else if json.Unmarshal(body, &p) != nil {
		p.Message = string(body)
	}
	p.Status = status
	if status/100 == 3 {
		p.Message = "a redirect to " + header.Get("Location")
	}
	err := e.Explain(p)
	transient, retried := errors.AsType[*TransientError](err)
	_, refused := errors.AsType[*ServerError](err)
	// The server knows better than its status does whether another attempt can succeed.
	switch advice := strings.ToLower(header.Get("X-Should-Retry")); {
	case retried && advice == "false":
		return transient.Err
	case retried:
		transient.After = retryAfter(header)
	case refused && advice == "true":
		return &TransientError{Err: err, Attempts: attempts, After: retryAfter(header)}
	}
	return err
}

// Explain turns a server's complaint into a typed error with a next step.
func (e Endpoint) Explain(p Problem) error {
	p.Message = p.Message[:min(len(p.Message), maxErrorBytes)]
	if overflow := p.overflow(); overflow != nil {
		return overflow
	}
	err := &ServerError{Endpoint: e.String(), Status: p.Status, Message: e.excerpt(p.Message)}
	says := func(words string) bool { return strings.Contains(strings.ToLower(p.Message), words) }
	next := "Check the server's log, or choose another model with -m."
	switch {
	case p.Status == http.StatusUnauthorized, p.Status == http.StatusForbidden,
		says("valid api key"), says("api key not valid"):
		next = cmp.Or(e.KeyHint,
			fmt.Sprintf("Store a valid key with `ambit auth login %s`, or set the provider's apiKey in the config.",
				e.Provider))
	case p.Status == http.StatusPaymentRequired, p.is("insufficient_quota"), says("credit balance is too low"):
		return hint.With(err, "The account is out of credit. Add some, or choose another model with -m.")
	case p.Status == http.StatusRequestEntityTooLarge && p.overRate():
		next = "The request is past the account's rate limit. Nothing was cut. Wait, raise that limit, or send less: " +
			"/compact, or a lower limit.context in the config."
	case p.Status == http.StatusRequestEntityTooLarge:
		next = "The server, or a proxy before it, limits the size of a request. Nothing was cut. Raise that limit " +
			"(client_max_body_size in nginx), or send less: /compact, or fewer images."
	case p.Status/100 == 3:
		next = "ambit follows no redirect to another address, so that a key goes only to its own. " + e.checkURL()
	case says("--jinja"), says("enable-auto-tool-choice"):
		next = "Turn on the server's tool calling: " +
			"--jinja for llama-server, --enable-auto-tool-choice and --tool-call-parser for vLLM."
	case says("not support tool"), says("support tool use"):
		next = "ambit needs a model that can call tools, such as qwen3. `ambit models` lists yours; choose one with -m."
	case says("more system memory"), says("out of memory"):
		next = "Choose a smaller model, or lower its limit.context in the config."
	case p.is("model_not_found"), p.Status == http.StatusNotFound && says("model"):
		next = fmt.Sprintf("`ambit models %s` lists the models that the server has; choose one with -m.", e.Provider)
	case p.Status == http.StatusNotFound, p.Status == http.StatusMethodNotAllowed, says("unexpected endpoint"):
		next = e.checkURL()
	case p.busy():
		next = "The server is busy or still loading. Try again later, or choose another model with -m."
	}
	if n := p.attempts(); n > 1 {
		return &TransientError{Attempts: n, Err: hint.With(err, next)}
	}
	return hint.With(err, next)
}

// Unavailable reports whether err says that the server would refuse any request now, whatever is in it.
func Unavailable(err error) bool {
	if _, ok := errors.AsType[*UnreachableError](err); ok {
		return true
	}
	refusal, ok := errors.AsType[*ServerError](err)
	return ok && slices.Contains([]int{
		http.StatusUnauthorized, http.StatusPaymentRequired, http.StatusForbidden, http.StatusNotFound,
		http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable,
		http.StatusGatewayTimeout, overloaded,
	}, refusal.Status)
}

const overloaded = 529 // Anthropic's status

func (p Problem) busy() bool {
	return p.Status == http.StatusTooManyRequests ||
		p.Status == http.StatusServiceUnavailable || p.Status == overloaded ||
		p.is("overloaded_error") || p.is("rate_limit_error") || p.Status == 0 && p.is("rate_limit_exceeded")
}

func (p Problem) attempts() int {
	switch {
	case p.busy():
		return busyAttempts
	case p.Status == http.StatusNotImplemented,
		p.Status == 0 && (p.is("invalid_request_error") || p.is("invalid_prompt")):
		return 1
	case p.Status == 0, p.Status == http.StatusRequestTimeout, p.Status >= 500:
		return attempts
	}
	return 1
}

func retryAfter(header http.Header) *time.Duration {
	const year = 365 * 24 * 3600
	value := header.Get("Retry-After")
	if seconds, err := strconv.ParseFloat(value, 64); err == nil && seconds >= 0 {
		return new(time.Duration(min(seconds, year) * float64(time.Second)))
	}
	when, err := http.ParseTime(value)
	if err != nil {
		return nil
	}
	// The server's own clock, where it gives it, in case ours is off.
	now, _ := http.ParseTime(header.Get("Date"))
	return new(max(when.Sub(cmp.Or(now, time.Now())), 0))
}

// excerpt makes a server's words one short line, without any credential that they echo.
func (e Endpoint) excerpt(said string) string {
	const longest, shortestSecret = 400, 8
	for _, values := range e.Header {
		for _, value := range values {
			if secret := strings.TrimPrefix(value, "Bearer "); len(secret) >= shortestSecret {
				said = strings.ReplaceAll(said, secret, "[redacted]")
			}
		}
	}
	said = text.Shorten(said, longest, "...")
	return printable.Line(strings.Join(strings.Fields(said), " "))
}
