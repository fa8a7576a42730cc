package fakediscord

import (
	"encoding/json"
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"ambit/internal/ui/discord"
)

// A Fault spoils REST calls.
type Fault struct {
	Method, Path string // "" matches any; Path is any part of the URL's path
	Times        int    // 1
	Status       int    // 0 cuts the connection
	Code         discord.Code
	RetryAfter   time.Duration // for 429
	Global       bool          // for 429
	After        bool          // the call takes effect, and only its answer is lost
}

// Inject spoils the next calls that match f.
func (s *Server) Inject(f Fault) {
	f.Times = max(f.Times, 1)
	s.change(func() { s.faults = append(s.faults, &f) })
}

type limits struct {
	faults  []*Fault
	buckets map[string]*bucket
	recent  []time.Time // the calls of the last second
}

type bucket struct {
	used  int
	reset time.Time
	// told are the connections that know it to be empty. Another may be another process's, which cannot know.
	told []string
}

// A call is a request that has been read.
type call struct {
	*http.Request
	body  []byte
	files []discord.File
	lost  bool // its answer will not arrive
}

func (c call) id(name string) discord.ID { return discord.ID(c.PathValue(name)) }

// A refusal is an error in Discord's form.
type refusal struct {
	Code       discord.Code `json:"code"`
	Message    string       `json:"message"`
	RetryAfter float64      `json:"retry_after,omitempty"`
	Global     bool         `json:"global,omitempty"`
	status     int
	violation  bool
}

func refuse(status int, code discord.Code, message string) *refusal {
	return &refusal{Code: code, Message: message, status: status}
}

func violation(status int, code discord.Code, format string, args ...any) *refusal {
	return &refusal{Code: code, Message: fmt.Sprintf(format, args...), status: status, violation: true}
}

func invalid(format string, args ...any) *refusal {
	return violation(http.StatusBadRequest, discord.InvalidForm, format, args...)
}

func limited(wait time.Duration, global bool) *refusal {
	return &refusal{
		Message:    "You are being rate limited.",
		RetryAfter: max(wait.Seconds(), 0.001),
		Global:     global,
		status:     http.StatusTooManyRequests,
	}
}

// A handler runs under the lock. It returns a value to encode, nil for no content, or a *refusal.
type handler func(call) any

func (s *Server) routes() http.Handler {
	mux, agent := http.NewServeMux(), regexp.MustCompile(`^DiscordBot \(\S+, .+\)`)
	for route, handle := range map[string]handler{
		"GET /users/@me":                                  func(call) any { return s.Bot },
		"GET /applications/@me":                           s.application,
		"GET /oauth2/applications/@me":                    s.application,
		"PUT /applications/{app}/commands":                s.setCommands,
		"GET /applications/{app}/guilds/{guild}/commands": s.inGuild(s.listGuildCommands),
		"PUT /applications/{app}/guilds/{guild}/commands": s.inGuild(s.setCommands),
		"GET /guilds/{guild}/roles":                       s.inGuild(func(call) any { return s.roles() }),
		"PUT /channels/{channel}/thread-members/{user}":   s.in(s.addThreadMember),
		"GET /gateway/bot":                                s.gatewayInfo,
		"GET /guilds/{guild}/members/{user}":              s.member,
		"GET /channels/{channel}": s.in(func(_ call, ch *channel) any {
			return ch.Channel
		}),
		"PATCH /channels/{channel}":                           s.in(s.changeThread),
		"POST /channels/{channel}/typing":                     s.in(func(call, *channel) any { return nil }),
		"POST /channels/{channel}/messages/{message}/threads": s.in(s.startThread),
		"GET /channels/{channel}/messages":                    s.in(s.history),
		"POST /channels/{channel}/messages":                   s.in(s.createMessage),
		"GET /channels/{channel}/messages/{message}":          s.on(s.getMessage),
		"PATCH /channels/{channel}/messages/{message}":        s.on(s.editMessage),
		"POST /interactions/{id}/{token}/callback":            s.callback,
		"PATCH /webhooks/{app}/{token}/messages/@original":    s.after(s.editOriginal),
	} {
		mux.Handle(strings.Replace(route, " ", " /api/v10", 1), s.serve(agent, handle))
	}
	mux.HandleFunc("GET /gateway/", s.serveGateway)
	mux.HandleFunc("GET /attachments/", s.serveFile)
	mux.Handle("/", s.serve(agent, func(call) any { return violation(http.StatusNotFound, 0, "no such route") }))
	return mux
}

func (s *Server) serve(agent *regexp.Regexp, handle handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		c, unreadable := read(r)
		if r.Context().Err() != nil { // the bot died in mid-request
			return
		}
		var data []byte
		status := http.StatusOK
		s.change(func() {
			s.stats.Requests++
			var result any
			switch {
			case !agent.MatchString(r.UserAgent()):
				result = violation(http.StatusForbidden, 40333, "User-Agent is %q", r.UserAgent())
			case r.PathValue("token") == "" && r.Header.Get("Authorization") != "Bot "+s.Token:
				result = violation(http.StatusUnauthorized, 0, "401: wrong token")
			case unreadable != nil:
				result = unreadable
			default:
				result = s.answer(w.Header(), c, handle)
			}
			if no, refused := result.(*refusal); refused {
				if status = no.status; no.violation {
					s.violate("%s %s: %s", r.Method, r.URL.Path, no.Message)
				}
				if status == http.StatusTooManyRequests {
					s.stats.Limited++
					w.Header().Set("Retry-After", strconv.Itoa(int(no.RetryAfter)+1))
				}
			}
			if data, _ = json.Marshal(result); result == nil {
				status, data = http.StatusNoContent, nil
			}
		})
		if status == 0 {
			panic(http.ErrAbortHandler)
		}
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		_, _ = w.Write(data)
	}
}

func (s *Server) answer(header http.Header, c call, handle handler) any {
	b, no := s.spend(header, c)
	if no != nil {
		return no
	}
	i := slices.IndexFunc(s.faults, func(f *Fault) bool {
		return f.Times > 0 && (f.Method == "" || f.Method == c.Method) && strings.Contains(c.URL.Path, f.Path)
	})
	if i < 0 {
		if b.used == s.options.BucketSize {
			b.told = append(b.told, c.RemoteAddr)
		}
		return handle(c)
	}
	f := s.faults[i]
	if f.Times--; f.After {
		c.lost = true
		if no, refused := handle(c).(*refusal); refused {
			return no
		}
	}
	if f.Status == http.StatusTooManyRequests {
		*b = bucket{s.options.BucketSize, time.Now().Add(f.RetryAfter), []string{c.RemoteAddr}}
		return limited(f.RetryAfter, f.Global)
	}
	return refuse(f.Status, f.Code, http.StatusText(f.Status))
}

func (s *Server) spend(header http.Header, c call) (*bucket, *refusal) {
	now := time.Now()
	if c.PathValue("token") == "" {
		s.recent = slices.DeleteFunc(s.recent, func(t time.Time) bool { return now.Sub(t) >= time.Second })
		if len(s.recent) >= 50 {
			// Each process keeps its own count, so a few more are no one's fault.
			if s.recent = append(s.recent, now); len(s.recent) > 75 {
				s.violate("more than 50 requests in a second")
			}
			return nil, limited(time.Second, true)
		}
		s.recent = append(s.recent, now)
	}
	key := c.Pattern + c.PathValue("channel") + c.PathValue("guild") + c.PathValue("token")
	b := s.buckets[key]
	if b == nil || !now.Before(b.reset) {
		b = &bucket{reset: now.Add(s.options.BucketWindow)}
		s.buckets[key] = b
	}
	full := b.used == s.options.BucketSize
	if !full {
		b.used++
	}
	wait := b.reset.Sub(now) + time.Millisecond
	header.Set("X-RateLimit-Bucket", fmt.Sprintf("%x", c.Pattern))
	header.Set("X-RateLimit-Limit", strconv.Itoa(s.options.BucketSize))
	header.Set("X-RateLimit-Remaining", strconv.Itoa(s.options.BucketSize-b.used))
	header.Set("X-RateLimit-Reset-After", fmt.Sprintf("%.3f", wait.Seconds()))
	if !full {
		return b, nil
	}
	if slices.Contains(b.told, c.RemoteAddr) {
		s.violate("%s %s: sent into a bucket that was announced as empty", c.Method, c.URL.Path)
	}
	b.told = append(b.told, c.RemoteAddr)
	return nil, limited(wait, false)
}

func read(r *http.Request) (call, *refusal) {
	c := call{Request: r}
	if r.ContentLength > 25<<20 {
		return c, violation(http.StatusRequestEntityTooLarge, discord.TooLarge, "a request of %d bytes",
			r.ContentLength)
	}
	kind, params, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
	if kind != "multipart/form-data" {
		if c.body, _ = io.ReadAll(r.Body); len(c.body) > 0 && kind != "application/json" {
			return c, invalid("Content-Type is %q", kind)
		}
		return c, nil
	}
	for form := multipart.NewReader(r.Body, params["boundary"]); ; {
		part, err := form.NextPart()
		if err == io.EOF {
			return c, nil
		} else if err != nil {
			return c, invalid("multipart: %v", err)
		}
		switch data, _ := io.ReadAll(part); {
		case part.FormName() == "payload_json":
			c.body = data
		case part.FormName() != fmt.Sprintf("files[%d]", len(c.files)) || part.FileName() == "" || len(c.files) == 10:
			return c, invalid("a part named %q", part.FormName())
		case len(data) > 10<<20:
			return c, violation(http.StatusRequestEntityTooLarge, discord.TooLarge, "a file of %d bytes", len(data))
		default:
			c.files = append(c.files, discord.File{Name: part.FileName(), Data: data})
		}
	}
}

func (s *Server) serveFile(w http.ResponseWriter, r *http.Request) {
	var data []byte
	var found bool
	s.change(func() {
		if r.Header.Get("Authorization") != "" {
			s.violate("the token was sent to the CDN")
		}
		data, found = s.files[r.URL.EscapedPath()]
	})
	if !found {
		http.NotFound(w, r)
		return
	}
	_, _ = w.Write(data)
}
