// Package openai speaks Chat Completions, as OpenAI and the many servers that imitate it do.
package openai

import (
	"context"
	"errors"
	"net/http"
	"strings"

	"ambit/internal/model"
	"ambit/internal/model/wire"
)

// A Client is the bare adapter; reliable.Wrap completes it.
type Client struct {
	caller  wire.Caller[dialect]
	options model.Options
	vendor  Vendor
	history wire.History[dialect]
}

// New returns a client for the server at e, whose vendor is "" unless it is known.
func New(e wire.Endpoint, o model.Options, v Vendor) *Client {
	c := &Client{caller: wire.Caller[dialect]{Endpoint: e, Path: "chat/completions"}, options: o, vendor: v}
	c.caller.Learn(func(d *dialect) { *d = v.dialect() })
	return c
}

// A dialect is what has been learnt of how a server differs from the rest.
type dialect struct {
	noStreamOptions  bool
	noReasoning      bool
	plainReasoning   bool // the field is "reasoning", not "reasoning_content"
	bothReasonings   bool // both fields, until a reply shows which is the server's: each server drops the other
	completionTokens bool // "max_completion_tokens", not "max_tokens"
	alternateRoles   bool
	plainIDs         bool
	noUserAfterTool  bool
	noTuning         bool
	noSampling       bool
	alwaysReasoning  bool // even in a turn that had none
}

// adapt changes d to do without the optional part of a request that err objects to, if there is one.
func (d *dialect) adapt(err error) bool {
	refusal, ok := errors.AsType[*wire.ServerError](err)
	if !ok {
		return false
	}
	invalid := refusal.Status == http.StatusBadRequest || refusal.Status == http.StatusUnprocessableEntity
	if invalid && d.bothReasonings && strings.Contains(refusal.Message, "reasoning") &&
		!strings.Contains(refusal.Message, "reasoning_effort") {
		d.bothReasonings, d.plainReasoning = false, strings.Contains(refusal.Message, "reasoning_content")
		return true
	}
	for _, quirk := range []struct {
		applies bool
		word    string
		flag    *bool
	}{
		{invalid, "stream_options", &d.noStreamOptions},
		{invalid, "reasoning_effort", &d.noTuning},
		{invalid, "verbosity", &d.noTuning},
		{true, "length of 9", &d.plainIDs},
		{invalid, "tool_use.id", &d.plainIDs},
		{invalid, "].id'", &d.plainIDs},
		{invalid, "temperature", &d.noSampling},
		{invalid, "top_p", &d.noSampling},
		{invalid, "reasoning_content is missing", &d.alwaysReasoning},
		{invalid, "must be passed back", &d.alwaysReasoning},
		{true, "role 'user' after role 'tool'", &d.noUserAfterTool},
		{invalid, "reasoning", &d.noReasoning},
		{invalid, "max_completion_tokens", &d.completionTokens},
		{true, "must alternate", &d.alternateRoles}, // a template's complaint, which llama-server sends as a 500
	} {
		if quirk.applies && !*quirk.flag && strings.Contains(refusal.Message, quirk.word) {
			*quirk.flag = true
			return true
		}
	}
	return false
}

// Stream implements model.Client.
func (c *Client) Stream(ctx context.Context, req model.Request, on func(model.Delta)) (model.Reply, error) {
	encode := func(req model.Request, d dialect) any { return c.encode(req, d) }
	body, err := c.caller.Post(ctx, req, encode, func(d *dialect, err error) bool {
		return strings.Contains(wire.RejectionText(err), "signature") && c.caller.DropThoughts(req) || d.adapt(err)
	})
	if err != nil {
		return model.Reply{}, err
	}
	defer body.Close()

	a := answer{endpoint: c.caller.Endpoint, on: on, calls: assembly{tools: req.Tools}}
	err = a.read(body)
	if a.reasoning.Len() > 0 {
		c.caller.Learn(func(d *dialect) { d.plainReasoning, d.bothReasonings = a.plainReasoning, false })
	}
	if err == nil {
		err = a.checkUncut(req)
	}
	if err != nil {
		return model.Reply{Text: a.text.String(), Reasoning: a.reasoning.String()}, err
	}
	return a.reply(), nil
}
