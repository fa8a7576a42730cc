package link

import (
	"bytes"
	"reflect"
	"strings"
	"sync"
	"time"

	"ambit/internal/redact"
	"ambit/internal/text/printable"
)

// redacted returns a copy of v with no secret in any of its texts. It finds them by their type, so that a field which
// is added later cannot be forgotten.
func redacted[T any](secrets *redact.Redactor, v T) T {
	texts := textsIn(reflect.ValueOf(&v).Elem(), nil)
	secrets.All(texts, nil)
	for _, text := range texts {
		*text = printable.Bytes(*text)
	}
	return v
}

// textsIn adds the plain strings in v to texts. It first copies whatever v shares with other values.
func textsIn(v reflect.Value, texts []*string) []*string {
	switch {
	case !v.CanSet():
	case v.Kind() == reflect.String:
		if text, plain := v.Addr().Interface().(*string); plain && *text != "" {
			texts = append(texts, text)
		}
	case v.Kind() == reflect.Struct:
		for _, field := range v.Fields() {
			texts = textsIn(field, texts)
		}
	case v.Kind() == reflect.Pointer && !v.IsNil():
		own := reflect.New(v.Type().Elem())
		own.Elem().Set(v.Elem())
		v.Set(own)
		texts = textsIn(own.Elem(), texts)
	case v.Kind() == reflect.Slice && v.Len() > 0 && v.Type().Elem().Kind() != reflect.Uint8:
		v.Set(reflect.AppendSlice(reflect.Zero(v.Type()), v))
		for i := range v.Len() {
			texts = textsIn(v.Index(i), texts)
		}
	}
	return texts
}

const (
	liveInterval = 50 * time.Millisecond
	liveContext  = 16 << 10 // bytes before a piece that may show it to be a secret
	livePiece    = 32 << 10
)

// liveOutput redacts a command's output as it comes, in whole lines. Of a flood it shows only the latest, so that a
// slow link does not slow the command. The call's result does not depend on it.
type liveOutput struct {
	secrets *redact.Redactor
	input   string // of the call
	show    func(text string)

	showing sync.Mutex // held from taking a piece until it is shown, and guards stopped
	stopped bool

	mu     sync.Mutex
	recent []byte
	shown  int // how much of recent is only context
	timer  *time.Timer
}

func (o *liveOutput) add(text string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.recent = append(o.recent, text...)
	if cut := len(o.recent) - liveContext - livePiece; cut > livePiece {
		o.recent = append(o.recent[:0], o.recent[cut:]...)
		o.shown = max(o.shown-cut, liveContext)
	}
	if o.timer == nil {
		o.timer = time.AfterFunc(liveInterval, o.flush)
	}
}

// stop returns when nothing more will be shown.
func (o *liveOutput) stop() {
	o.showing.Lock()
	defer o.showing.Unlock()
	o.stopped = true
}

func (o *liveOutput) flush() {
	o.showing.Lock()
	defer o.showing.Unlock()
	if o.stopped {
		return
	}
	if piece := o.take(); piece != "" {
		o.show(piece)
	}
}

func (o *liveOutput) take() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.timer = nil
	if o.shown == len(o.recent) {
		return ""
	}
	all := string(o.recent)
	if strings.HasSuffix(all, "\n") {
		o.secrets.LearnAnswer(o.input, all)
	}
	end := bytes.LastIndexAny(o.recent[:o.secrets.Settled(all)], "\r\n") + 1
	if end <= o.shown {
		return ""
	}
	from, to := o.secrets.Whole(all, o.shown, end)
	o.shown = max(o.shown, to)
	piece, _ := o.secrets.Text(o.secrets.Excerpt(all, from, to))
	return piece
}
