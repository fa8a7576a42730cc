package bridge

import (
	"crypto/rand"
	"fmt"
	"sync"
	"time"

	"ambit/internal/ui/discord"
)

const (
	quiet = discord.Silent | discord.NoPreviews

	maxWaiting   = 64 // posts, before the session waits for Discord
	maxSplit     = 5  // messages of one text, before it goes as a file
	longestRetry = time.Minute
)

// An outbox posts to one thread in order. Lines that pile up behind a rate limit go as one message.
type outbox struct {
	b  *Bridge
	to discord.ID

	mu      sync.Mutex
	waiting []*queuedPost
	sending bool
}

type queuedPost struct {
	post  discord.Post
	joins bool // it may share a message with its neighbours
	done  chan struct{}
	id    discord.ID
	err   error
}

func (o *outbox) add(post discord.Post, joins bool) *queuedPost {
	o.mu.Lock()
	n := len(o.waiting)
	if joins && n > 0 {
		last := o.waiting[n-1]
		if both := last.post.Content + "\n" + post.Content; last.joins && discord.Length(both) <= discord.MaxContent {
			last.post.Content = both
			o.mu.Unlock()
			return last
		}
	}
	l := &queuedPost{post: post, joins: joins, done: make(chan struct{})}
	o.waiting = append(o.waiting, l)
	if !o.sending {
		o.sending = true
		o.b.posting.Go(o.deliver)
	}
	oldest := o.waiting[0]
	o.mu.Unlock()
	if n >= maxWaiting {
		<-oldest.done
	}
	return l
}

func (o *outbox) empty() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return !o.sending
}

// line posts a short line of ambit's own.
func (o *outbox) line(text string) {
	o.add(discord.Post{Content: discord.Clip(text, discord.MaxContent), Flags: quiet}, true)
}

// prose posts Markdown of any length.
func (o *outbox) prose(text string) {
	pieces := discord.Split(text)
	if len(pieces) > maxSplit {
		o.add(discord.Post{Content: pieces[0], Files: []discord.File{textFile("answer.md", text)}, Flags: quiet}, false)
		return
	}
	for _, piece := range pieces {
		o.add(discord.Post{Content: piece, Flags: quiet}, false)
	}
}

// block posts text as code beneath heading, or as a file if it is long.
func (o *outbox) block(heading, language, name, text string) {
	post := discord.Post{Content: heading + "\n" + discord.CodeBlock(language, text), Flags: quiet}
	if discord.Length(post.Content) > discord.MaxContent {
		post.Content, post.Files = discord.Clip(heading, discord.MaxContent), []discord.File{textFile(name, text)}
	}
	o.add(post, false)
}

func textFile(name, text string) discord.File {
	const cut = "\n[the rest is past Discord's limit for a file]\n"
	if len(text) > discord.MaxFileBytes {
		text = text[:discord.MaxFileBytes-len(cut)] + cut
	}
	return discord.File{Name: name, Data: []byte(text)}
}

func (o *outbox) deliver() {
	for {
		o.mu.Lock()
		if len(o.waiting) == 0 {
			o.sending, o.waiting = false, nil
			o.mu.Unlock()
			return
		}
		l := o.waiting[0]
		o.waiting[0], o.waiting = nil, o.waiting[1:]
		o.mu.Unlock()
		if l.id, l.err = o.send(l.post); l.err != nil {
			o.b.log(fmt.Errorf("posting in %s: %w", o.to, l.err))
			o.b.refusedIn(o.to, l.err)
		}
		close(l.done)
	}
}

// send keeps retrying through an outage. Every try has the same nonce, so that Discord posts the message once.
func (o *outbox) send(post discord.Post) (discord.ID, error) {
	ctx := o.b.postingCtx
	if post.Nonce == "" {
		post.Nonce = rand.Text()[:discord.MaxNonce]
	}
	for pause := time.Second; ; pause = min(2*pause, longestRetry) {
		m, err := o.b.api.Send(ctx, o.to, post)
		if err == nil || discord.Permanent(err) || discord.Sleep(ctx, pause) != nil {
			return m.ID, err
		}
	}
}
