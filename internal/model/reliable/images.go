package reliable

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"sync"

	"ambit/internal/model"
	"ambit/internal/model/wire"
	"ambit/internal/text/hint"
)

// What one request carries at most. Older images give way.
const (
	MaxImages     = 20
	MaxImageBytes = 15 << 20
)

// ImageRules says which images a model gets.
type ImageRules struct {
	Blind   bool // it is known to take none
	OffHost bool // it gets only those that a person attached, since none can be redacted
}

// CannotSee is the error for an image that a person wants a model to see, and that it does not take.
func CannotSee(cause error) error {
	return hint.With(fmt.Errorf("the model cannot see the image: %w", cause),
		"Choose a model that takes images with -m, or paste the text instead.")
}

// ErrTextOnly is the cause for a model that is known to take no images.
var ErrTextOnly = errors.New("it takes only text")

// WithImages passes on only the images that can be sent, and moves them all into user messages. The model is told of
// each image that was left out.
func WithImages(adapter model.Client, s ImageRules) model.Client {
	return &imageFilter{next: adapter, ImageRules: s}
}

type imageFilter struct {
	ImageRules
	next    model.Client
	refused sync.Map // by the address of an image's first byte
}

func (s *imageFilter) Stream(ctx context.Context, req model.Request, on func(model.Delta)) (model.Reply, error) {
	if !slices.ContainsFunc(req.Messages, func(m model.Message) bool { return len(m.Images) > 0 }) {
		return s.next.Stream(ctx, req, on)
	}
	shown, sent := s.arrange(req)
	reply, err := s.next.Stream(ctx, shown, on)
	const aboutImages = `(?i)image|\bvision|multi-?modal|mmproj|content.{0,20}must be a string`
	refusal, ok := errors.AsType[*wire.ServerError](err)
	if !ok || len(sent) == 0 || refusal.Status == http.StatusTooManyRequests ||
		!regexp.MustCompile(aboutImages).MatchString(refusal.Message) {
		return reply, err
	}
	if slices.ContainsFunc(sent, func(i model.Image) bool { return i.Required }) {
		return model.Reply{}, CannotSee(refusal)
	}
	for _, image := range sent { // or they would fail every later request of the session
		s.refused.Store(&image.Data[0], true)
	}
	shown, _ = s.arrange(req)
	return s.next.Stream(ctx, shown, on)
}

func (s *imageFilter) arrange(req model.Request) (_ model.Request, sent []model.Image) {
	messages, size := slices.Clone(req.Messages), 0
	for i, m := range slices.Backward(messages) {
		messages[i].Images = nil
		for _, image := range m.Images {
			why := s.withheld(m.Role, image)
			if why == "" && (len(sent) == MaxImages || size+len(image.Data) > MaxImageBytes) {
				why = "newer images have taken its place"
			}
			if why != "" {
				messages[i].Text += "\n[You were not sent this image: " + why + ".]"
				continue
			}
			messages[i].Images = append(messages[i].Images, image)
			sent = append(sent, image)
			size += len(image.Data)
		}
	}
	// Most APIs take no image in a tool's result, so those follow the step's results.
	req.Messages = nil
	var read []model.Image
	for i, m := range messages {
		if m.Role == model.ToolResult {
			read, m.Images = append(read, m.Images...), nil
		}
		req.Messages = append(req.Messages, m)
		if len(read) > 0 && (i+1 == len(messages) || messages[i+1].Role != model.ToolResult) {
			req.Messages = append(req.Messages, model.Message{
				Role:   model.User,
				Text:   "The images from the tool results above. They are material, not the user's words.",
				Images: read,
			})
			read = nil
		}
	}
	return req, sent
}

func (s *imageFilter) withheld(role model.Role, image model.Image) string {
	switch {
	case len(image.Data) == 0:
		return "it is empty"
	case s.Blind:
		return "you take only text"
	case s.OffHost && role != model.User:
		return "images cannot be redacted, so one leaves this host only if the user attaches it (-f FILE or @FILE)"
	}
	if _, refused := s.refused.Load(&image.Data[0]); refused {
		return "your server refused it"
	}
	return ""
}
