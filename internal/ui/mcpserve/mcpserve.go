// Package mcpserve offers a host's tools to any client of the Model Context Protocol.
//
// It is an adapter over link.Served, so the host's policy, sandbox, redaction, undo and audit log apply as they do to
// an ambit on another machine. Nothing is known of the client's model or storage.
package mcpserve

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"ambit/internal/agent/transcript"
	"ambit/internal/config"
	"ambit/internal/host"
	"ambit/internal/host/link"
	"ambit/internal/host/toolcall"
	"ambit/internal/redact"
	"ambit/internal/text/hint"
	"ambit/internal/version"
)

// firstWithoutElicitation is the version of the protocol from which a server cannot ask in the middle of a call.
const firstWithoutElicitation = "2026-07-28"

type adapter struct {
	served *link.Served
	client atomic.Pointer[sdk.ServerSession]
	calls  context.Context // ends when the client has gone, and no package manager is running
	gone   context.Context // ends when the client has gone

	mu      sync.Mutex
	running int
	notes   []string // for the next result: why a question was not put
}

// Serve serves one client until its input or ctx ends.
func Serve(ctx context.Context, cfg *config.Config, opts host.Options, in io.Reader, out io.WriteCloser) (err error) {
	a := &adapter{}
	a.served, err = link.Open(ctx, cfg, link.ServedOptions{
		Machine: opts, Ask: a.ask, Notice: opts.Warn,
		Terms: link.Terms{Operator: "an MCP client", Conversation: transcript.NewID("ses"), Attended: true},
	})
	if errors.As(err, new(*link.RefusedError)) {
		return hint.Usage(err)
	} else if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, a.served.Close()) }()
	server, err := a.newServer(ctx)
	if err != nil {
		return err
	}
	var leave, stop context.CancelFunc
	a.gone, leave = context.WithCancel(ctx)
	defer leave()
	a.calls, stop = context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	transport := &sdk.IOTransport{Reader: io.NopCloser(watchedInput{in, leave}), Writer: out}
	session, err := server.Connect(a.calls, transport, nil)
	if err != nil {
		return err
	}
	go func() {
		_ = session.Wait() // The client has gone, or does not speak the protocol.
		leave()
	}()
	<-a.gone.Done()
	a.served.AwaitPackageManagers()
	stop()
	_ = session.Close() // It waits for the calls.
	return nil
}

// watchedInput tells of its end before the protocol's library hears of it, and cancels the calls.
type watchedInput struct {
	io.Reader
	ended func()
}

func (w watchedInput) Read(p []byte) (int, error) {
	n, err := w.Reader.Read(p)
	if err != nil {
		w.ended()
	}
	return n, err
}

func (a *adapter) newServer(ctx context.Context) (*sdk.Server, error) {
	about, err := a.served.Describe(ctx, host.Guest{})
	if err != nil {
		return nil, err
	}
	server := sdk.NewServer(&sdk.Implementation{Name: "ambit", Version: version.String()}, &sdk.ServerOptions{
		Instructions: strings.TrimSpace("These tools work on one host, under that host's policy.\n" +
			about.Briefing + "\n" + redact.Note + "\n\n" + about.Instructions),
		SupportedProtocolVersions: slices.DeleteFunc(sdk.SupportedProtocolVersions(), func(v string) bool {
			return v >= firstWithoutElicitation
		}),
	})
	for _, t := range about.Offered.Tools(false) {
		server.AddTool(&sdk.Tool{
			Name: t.Name, Description: t.Description, InputSchema: t.Schema,
			Annotations: &sdk.ToolAnnotations{ReadOnlyHint: onlyReads(t.Name)},
		}, a.call)
	}
	return server, nil
}

func onlyReads(tool string) bool { return tool == "read" || tool == "grep" || tool == "glob" }

func (a *adapter) call(asked context.Context, req *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
	a.client.Store(req.Session)
	// A client that cancels a call stops it at once. One that goes away does not stop a package manager.
	ctx, cancel := context.WithCancel(a.calls)
	defer cancel()
	defer context.AfterFunc(asked, func() {
		if a.gone.Err() == nil {
			cancel()
		}
	})()
	call := toolcall.Call{ID: transcript.NewID("call"), Tool: req.Params.Name, Input: string(req.Params.Arguments)}
	if call.Input == "" {
		call.Input = "{}"
	}
	a.count(1)
	defer a.count(-1)
	result := a.served.Call(ctx, host.Guest{}, "", call, func(string) {})
	a.served.ResultsSent("")
	return a.resultOf(result), nil
}

// count lets go of the session between calls. The client has no /undo, so `ambit undo` must work while it is connected.
func (a *adapter) count(calls int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.running += calls; a.running == 0 {
		a.served.Rest()
	}
}

func (a *adapter) resultOf(r toolcall.Result) *sdk.CallToolResult {
	parts := []string{r.Output}
	if r.Failure != nil {
		parts = append(parts, r.Failure.Message, r.Failure.Hint)
	}
	a.mu.Lock()
	parts, a.notes = append(append(parts, a.notes...), r.Advice), nil
	a.mu.Unlock()
	text := strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), "\n")
	result := &sdk.CallToolResult{IsError: r.Failure != nil, Content: []sdk.Content{&sdk.TextContent{Text: text}}}
	for _, image := range r.Images {
		result.Content = append(result.Content, &sdk.ImageContent{MIMEType: image.Type, Data: image.Data})
	}
	return result
}
