// Package envelope is what `ambit send` and the bridge say to each other through Discord: a Request, and for
// --wait its Outcome. Each is JSON in an embed's footer; what does not fit there travels as a file.
//
// Anyone can imitate an envelope, so a reader must first check that the bot itself wrote the message.
package envelope

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"ambit/internal/text/hint"
	"ambit/internal/ui/discord"
)

// MaxPrompt is the size of the longest prompt, in bytes.
const MaxPrompt = 1 << 20

const (
	requestMark = "ambit:send "
	outcomeMark = "ambit:outcome "
	requestFile = "ambit-options.json"
	outcomeFile = "ambit-outcome.json"
	promptFile  = "ambit-prompt.md"
	inFile      = "attached" // stands in a footer for JSON that is too long

	maxFooter      = 2048
	maxDescription = 3900 // with the footer, within the 6,000 of a message's embeds
)

// A Request is a prompt with the options of `ambit send`. It is posted in a channel or in a thread.
// In a channel, the sender also opens the thread unless SendAt is set; discord.Client.StartThread finds it.
type Request struct {
	Prompt       string     `json:"-"`
	Name         string     `json:"name,omitempty"`    // of the thread
	User         discord.ID `json:"user,omitempty"`    // whom to notify; the request's own message already does
	Session      string     `json:"session,omitempty"` // to continue, in place of a new one
	Agent        string     `json:"agent,omitempty"`
	Model        string     `json:"model,omitempty"`
	Worktree     bool       `json:"worktree,omitempty"`
	WorktreeName string     `json:"worktree_name,omitempty"`
	Cwd          string     `json:"cwd,omitempty"`         // absolute, or from the channel's folder
	Permissions  []string   `json:"permissions,omitempty"` // as config.ParseRule reads them; they may only narrow
	NotifyOnly   bool       `json:"notify_only,omitempty"` // start no turn
	// post an Outcome in the thread, whatever becomes of the request
	Wait   bool   `json:"wait,omitempty"`
	SendAt string `json:"send_at,omitempty"` // as ParseSchedule reads it
	// Concurrent lets a task start while its last run lasts.
	Concurrent bool `json:"allow_concurrency,omitempty"`
}

type wireRequest struct {
	Request
	PromptAttached bool `json:"prompt_attached,omitempty"`
}

// A Downloader fetches attachments. *discord.Client is one.
type Downloader interface {
	Download(ctx context.Context, a discord.Attachment, limit int64) ([]byte, error)
}

// ErrMalformed says that an envelope will never be readable, as opposed to a download that failed.
var ErrMalformed = errors.New("the message from `ambit send` cannot be read")

// Post encodes r, with the sender's own files.
func (r Request) Post(files ...discord.File) (discord.Post, error) {
	if len(r.Prompt) > MaxPrompt {
		return discord.Post{}, hint.With(fmt.Errorf("the prompt is larger than the limit of %d MiB", MaxPrompt>>20),
			"Attach the bulk with --file.")
	}
	w, p := wireRequest{Request: r}, discord.Post{Content: strings.TrimSpace(r.Prompt)}
	// Discord trims a message, which would shift an indented first line.
	if discord.Length(r.greeting()+p.Content) > discord.MaxContent ||
		!strings.HasPrefix(strings.TrimLeft(r.Prompt, "\r\n"), p.Content) {
		w.PromptAttached, p.Content = true, discord.Clip(p.Content, 300)
		p.Files = []discord.File{{Name: promptFile, Data: []byte(r.Prompt)}}
	}
	if p.Content = r.greeting() + p.Content; r.User != "" {
		p.Ping = []discord.ID{r.User}
	}
	seal(&p, discord.Embed{}, requestMark, requestFile, w)
	// Our files come first, so that a sender's file of the same name is not mistaken for one.
	p.Files = append(p.Files, files...)
	if len(p.Files) > discord.MaxFiles {
		return discord.Post{}, hint.With(fmt.Errorf("this message has room for %d files, not %d",
			discord.MaxFiles-len(p.Files)+len(files), len(files)), "Put them in one archive.")
	}
	return p, nil
}

func (r Request) greeting() string {
	if r.User == "" {
		return ""
	}
	return "<@" + string(r.User) + "> "
}

// IsRequest reports whether m claims to hold a Request.
func IsRequest(m discord.Message) bool {
	_, ok := marked(m, requestMark)
	return ok
}

// ReadRequest decodes m, and returns the sender's own attachments. An option that it does not know is an error,
// since it could be a restriction. With an error, Wait is still set if that much was readable.
func ReadRequest(ctx context.Context, from Downloader, m discord.Message) (Request, []discord.Attachment, error) {
	files := attachments{from, slices.Clone(m.Attachments)}
	data, err := files.unseal(ctx, m, requestMark, requestFile)
	if err != nil {
		return Request{}, nil, err
	}
	var w wireRequest
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&w); err != nil {
		return Request{Wait: w.Wait}, nil, hint.With(fmt.Errorf("%w: %w", ErrMalformed, err),
			"Use the same version of ambit at both ends.")
	}
	w.Prompt = strings.TrimPrefix(m.Content, w.greeting())
	if w.PromptAttached {
		if data, err = files.take(ctx, promptFile); err != nil {
			return Request{Wait: w.Wait}, nil, err
		}
		w.Prompt = string(data)
	}
	return w.Request, files.left, nil
}

// An Outcome ends the wait of one Request. It is posted in the request's thread.
type Outcome struct {
	Request discord.ID `json:"request"` // the id of the request's message
	Session string     `json:"session,omitempty"`
	Code    int        `json:"code"`             // as `ambit run` would exit
	Error   string     `json:"error,omitempty"`  // why Code is not 0
	Answer  string     `json:"answer,omitempty"` // the model's last text, redacted
}

// Post encodes o.
func (o Outcome) Post() discord.Post {
	p := discord.Post{Flags: discord.Silent, Nonce: discord.NonceFor("outcome " + string(o.Request))}
	var embed discord.Embed
	o.Error = discord.Clip(o.Error, 1000)
	if len(o.Answer) > MaxPrompt {
		o.Answer = discord.Clip(o.Answer, MaxPrompt)
	}
	o.Answer = strings.TrimRight(o.Answer, " \t\r\n")
	if discord.Length(o.Answer) <= maxDescription && o.Answer == strings.TrimSpace(o.Answer) {
		embed.Description, o.Answer = o.Answer, ""
	}
	seal(&p, embed, outcomeMark, outcomeFile, o)
	return p
}

// IsOutcome reports whether m claims to hold an Outcome.
func IsOutcome(m discord.Message) bool {
	_, ok := marked(m, outcomeMark)
	return ok
}

// ReadOutcome decodes m.
func ReadOutcome(ctx context.Context, from Downloader, m discord.Message) (Outcome, error) {
	data, err := (&attachments{from, slices.Clone(m.Attachments)}).unseal(ctx, m, outcomeMark, outcomeFile)
	if err != nil {
		return Outcome{}, err
	}
	embed, _ := marked(m, outcomeMark)
	o := Outcome{Answer: embed.Description}
	if err := json.Unmarshal(data, &o); err != nil {
		return Outcome{}, fmt.Errorf("%w: %w", ErrMalformed, err)
	}
	return o, nil
}

func seal[T wireRequest | Outcome](p *discord.Post, embed discord.Embed, mark, file string, value T) {
	data, _ := json.Marshal(value) // strings, numbers and booleans always encode
	if embed.Footer.Text = mark + string(data); discord.Length(embed.Footer.Text) > maxFooter {
		embed.Footer.Text = mark + inFile
		p.Files = append(p.Files, discord.File{Name: file, Data: data})
	}
	p.Embeds = []discord.Embed{embed}
}

// marked looks at the first embed only. Later ones are previews of links, whose text is a stranger's.
func marked(m discord.Message, mark string) (discord.Embed, bool) {
	if len(m.Embeds) == 0 || m.Embeds[0].Type != "" && m.Embeds[0].Type != "rich" || m.Embeds[0].URL != "" {
		return discord.Embed{}, false
	}
	return m.Embeds[0], strings.HasPrefix(m.Embeds[0].Footer.Text, mark)
}

type attachments struct {
	from Downloader
	left []discord.Attachment
}

func (a *attachments) unseal(ctx context.Context, m discord.Message, mark, file string) ([]byte, error) {
	embed, ok := marked(m, mark)
	if !ok {
		return nil, ErrMalformed
	}
	if text := embed.Footer.Text[len(mark):]; text != inFile {
		return []byte(text), nil
	}
	return a.take(ctx, file)
}

func (a *attachments) take(ctx context.Context, name string) ([]byte, error) {
	i := slices.IndexFunc(a.left, func(f discord.Attachment) bool { return f.Filename == name })
	if i < 0 {
		return nil, fmt.Errorf("%w: %s is missing", ErrMalformed, name)
	}
	file := a.left[i]
	a.left = slices.Delete(a.left, i, i+1)
	return a.from.Download(ctx, file, discord.MaxFileBytes)
}
