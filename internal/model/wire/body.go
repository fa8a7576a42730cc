package wire

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"time"

	"ambit/internal/text/hint"
)

// Limits on what a server may send.
const (
	MaxLine   = 8 << 20   // one line, event or JSON document
	MaxReply  = 8 << 20   // the text, reasoning and arguments of one reply
	MaxStream = 256 << 20 // one answer with its framing
	MaxCalls  = 128       // in one reply

	maxErrorBytes = 64 << 10
	drainTime     = 50 * time.Millisecond
)

// A LimitError says that a server sent too much.
type LimitError struct{ What, Limit string }

func (e *LimitError) Error() string {
	return fmt.Sprintf("the model server sent %s past the limit of %s", e.What, e.Limit)
}

func tooLarge(what string, limit int) error {
	return pastLimit(what, fmt.Sprintf("%d MiB", limit>>20))
}

func pastLimit(what, limit string) error {
	return hint.With(&LimitError{what, limit},
		"The model may be stuck in a loop. Try again, or set limit.output for it in the config.")
}

// CheckReply refuses a reply that has grown to more bytes or calls than the limits allow.
func CheckReply(size, calls int) error {
	switch {
	case size > MaxReply:
		return tooLarge("a reply", MaxReply)
	case calls > MaxCalls:
		return pastLimit("tool calls", fmt.Sprintf("%d in one reply", MaxCalls))
	}
	return nil
}

// watchedBody is a response body under the idle timeout and MaxStream. Only time
// spent waiting for the server counts, not time that the caller takes. Bytes alone
// do not restart the timeout, because a proxy sends keep-alives for a model that is stuck.
type watchedBody struct {
	ctx      context.Context
	cancel   context.CancelCauseFunc
	body     io.ReadCloser
	watchdog *time.Timer
	idle     time.Duration
	waited   time.Duration // since the last progress
	total    int
}

func (w *watchedBody) Read(p []byte) (int, error) {
	if w.total > MaxStream {
		w.cancel(tooLarge("a stream", MaxStream))
		return 0, context.Cause(w.ctx)
	}
	start := time.Now()
	w.watchdog.Reset(w.idle - w.waited)
	n, err := w.body.Read(p)
	w.watchdog.Stop()
	w.waited += time.Since(start)
	w.total += n
	return n, err
}

// A Body is a successful answer on its way.
type Body struct {
	endpoint Endpoint
	source   *watchedBody
	reader   *bufio.Reader
	decoded  bool // it has shown itself to be a model server
}

func newBody(e Endpoint, source *watchedBody) *Body {
	return &Body{endpoint: e, source: source, reader: bufio.NewReader(source)}
}

// ShortenTimeout shortens the idle timeout, once all that matters has arrived.
func (b *Body) ShortenTimeout(within time.Duration) {
	if within < b.source.idle {
		b.source.idle, b.source.waited = within, 0
	}
}

// Progress restarts the idle timeout. Call it when an event has added to the answer.
func (b *Body) Progress() { b.source.waited = 0 }

// ProgressComment is the comment that the hub's gateway sends while it holds back a call that is still growing.
// Unlike any other comment, it is progress.
const ProgressComment = ": waiting for a whole call"

// Close ends the request. It reads the end of a finished answer first, so that the connection can be kept.
func (b *Body) Close() {
	b.ShortenTimeout(drainTime)
	_, _ = b.source.Read(make([]byte, 512))
	b.source.cancel(nil)
	b.source.body.Close()
}

// Incomplete is the error for an answer that ended before it was whole.
func (b *Body) Incomplete() error {
	if cause := context.Cause(b.source.ctx); cause != nil {
		return cause
	}
	return &TransientError{Attempts: attempts, Err: hint.With(
		fmt.Errorf("the model server at %s broke off its answer", b.endpoint),
		"Check the server's log: it may have crashed or run out of memory.")}
}

// Unmarshal decodes one event or line.
func (b *Body) Unmarshal(data []byte, v any) error {
	err := json.Unmarshal(data, v)
	switch syntax, broken := errors.AsType[*json.SyntaxError](err); {
	case err == nil:
		b.decoded = true
		return nil
	case broken && syntax.Offset >= int64(len(data)):
		return b.Incomplete()
	case broken && (b.decoded || data[0] != '<' && bytes.Contains(data, []byte(`":`))):
		return b.garbled(data)
	}
	return b.notModelServer(data)
}

func (b *Body) garbled(data []byte) error {
	return &TransientError{Attempts: attempts, Err: hint.With(
		fmt.Errorf("the model server at %s sent a damaged answer: %s", b.endpoint, b.endpoint.excerpt(string(data))),
		"Check the server's log, and any proxy on the way to it.")}
}

func (b *Body) notModelServer(data []byte) error {
	return hint.With(fmt.Errorf("%s did not answer as a model server does: %s",
		b.endpoint, b.endpoint.excerpt(string(data))),
		b.endpoint.checkURL())
}

// IsDocument reports whether the answer is bare JSON, as from a server that ignores "stream".
func (b *Body) IsDocument() bool {
	first, _ := b.reader.Peek(1)
	return string(first) == "{"
}

// Decode reads the whole answer as one JSON document.
func (b *Body) Decode(v any) error {
	data, err := io.ReadAll(io.LimitReader(b.reader, MaxLine+1))
	switch {
	case err != nil:
		return b.Incomplete()
	case len(data) > MaxLine:
		return tooLarge("a document", MaxLine)
	case json.Unmarshal(data, v) != nil:
		return b.notModelServer(data)
	}
	return nil
}

// Lines yields each line, valid until the next. An error is the last thing yielded.
func (b *Body) Lines() iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		scanner := bufio.NewScanner(b.reader)
		scanner.Buffer(nil, MaxLine)
		for scanner.Scan() {
			if !yield(scanner.Bytes(), nil) {
				return
			}
		}
		switch err := scanner.Err(); {
		case errors.Is(err, bufio.ErrTooLong):
			yield(nil, tooLarge("a line", MaxLine))
		case err != nil:
			yield(nil, b.Incomplete())
		}
	}
}

// Events yields the data of each server-sent event, as Lines does lines.
func (b *Body) Events() iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		var pending []byte
		for line, err := range b.Lines() {
			if err != nil {
				yield(nil, err)
				return
			}
			field, value, _ := bytes.Cut(bytes.TrimPrefix(line, []byte("\ufeff")), []byte(":"))
			value = bytes.TrimSpace(value)
			complete := len(line) == 0
			switch {
			case string(field) == "data" && len(value) > 0:
				// Some servers leave out the blank line that ends an event.
				complete = len(pending) == 0 && (json.Valid(value) || string(value) == "[DONE]")
				pending = append(append(pending, value...), '\n')
			case string(line) == ProgressComment:
				b.Progress()
			case string(field) == "error": // older llama-server
				pending, complete = fmt.Appendf(pending[:0], `{"error":%s}`+"\n", value), true
			case bytes.HasPrefix(line, []byte("<")): // a web page
				yield(nil, b.notModelServer(line))
				return
			// To skip a damaged event would cut a piece out of a command.
			case len(field) > 0 && bytes.Contains(line, []byte(`{"`)):
				yield(nil, b.garbled(line))
				return
			}
			if len(pending) > MaxLine {
				yield(nil, tooLarge("an event", MaxLine))
				return
			}
			if complete && len(pending) > 0 {
				if !yield(pending[:len(pending)-1], nil) {
					return
				}
				pending = pending[:0]
			}
		}
	}
}
