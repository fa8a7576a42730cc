// Package anthropic speaks Anthropic's Messages API.
package anthropic

import (
	"context"
	"regexp"
	"strconv"
	"strings"

	"ambit/internal/model"
	"ambit/internal/model/wire"
)

// Version is the value of the header anthropic-version.
const Version = "2023-06-01"

const (
	defaultOutput = 32000 // the API insists on a limit
	leastBudget   = 1024
)

// A Client is the bare adapter; reliable.Wrap completes it.
type Client struct {
	caller  wire.Caller[dialect]
	options model.Options
	history wire.History[struct{}]
}

// New returns a client for the server at e.
func New(e wire.Endpoint, o model.Options) *Client {
	return &Client{caller: wire.Caller[dialect]{Endpoint: e, Path: "messages"}, options: o}
}

// A dialect is what has been learnt of a model from its refusals.
type dialect struct {
	output              int // the most that it takes, or 0
	noSampling, noCache bool
	adaptive            bool // it takes no budget
	budgetOnly          bool // it cannot think adaptively
	noEffort            bool
}

func (d *dialect) adapt(objection string, asked model.Tuning) bool {
	if match := regexp.MustCompile(`max_tokens: \d+ > (\d+)`).FindStringSubmatch(objection); match != nil {
		if most, _ := strconv.Atoi(match[1]); most > 0 && (d.output == 0 || most < d.output) {
			d.output = most
			return true
		}
	}
	otherThinking := &d.adaptive
	if asked.Thinking == "adaptive" {
		otherThinking = &d.budgetOnly
	}
	return wire.EnableQuirk(objection, &d.noSampling, "temperature", "top_p") ||
		wire.EnableQuirk(objection, &d.noCache, "cache_control") ||
		wire.EnableQuirk(objection, otherThinking, "adaptive") ||
		wire.EnableQuirk(objection, &d.noEffort, "not support the effort parameter")
}

// Stream implements model.Client.
func (c *Client) Stream(ctx context.Context, req model.Request, on func(model.Delta)) (model.Reply, error) {
	body, err := c.post(ctx, req)
	if err != nil {
		return model.Reply{}, err
	}
	defer body.Close()
	a := answer{endpoint: c.caller.Endpoint, on: on, open: map[int]*draft{}}
	if err := a.read(body); err != nil {
		return model.Reply{Text: a.text.String(), Reasoning: a.reasoning.String()}, err
	}
	return a.reply(), nil
}

func (c *Client) post(ctx context.Context, req model.Request) (*wire.Body, error) {
	tuning := c.options.Tuning
	encode := func(req model.Request, d dialect) any { return c.encode(req, d, tuning) }
	return c.caller.Post(ctx, req, encode, func(d *dialect, err error) bool {
		objection := wire.RejectionText(err)
		aboutThoughts := strings.HasPrefix(objection, "messages") && strings.Contains(objection, "thinking") ||
			strings.Contains(objection, "signature")
		switch {
		case aboutThoughts && c.caller.DropThoughts(req):
		// A turn that has lost its thoughts can go on only without thinking.
		case aboutThoughts && tuning.Thinking != "":
			tuning.Thinking = ""
		default:
			return d.adapt(objection, tuning)
		}
		return true
	})
}
