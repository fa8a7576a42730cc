// Package acp serves sessions to an editor over the Agent Client Protocol. Files
// and commands stay on this host, behind the gate: the editor's own file system,
// terminals and MCP servers are never used.
package acp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"path/filepath"
	"strings"
	"sync"

	sdk "github.com/coder/acp-go-sdk"

	"ambit/internal/config"
	"ambit/internal/host/files/fspath"
	"ambit/internal/session"
	"ambit/internal/session/conversation"
	"ambit/internal/text/hint"
	"ambit/internal/version"
)

const (
	maxSessions = 64
	// The JSON-RPC codes for a request that cannot be met, and for one that failed.
	codeInvalid, codeFailed = -32602, -32603
)

// Options say how sessions are opened.
type Options struct {
	Config  config.Options
	Pinned  bool // every session starts in Config.Dir, whatever folder the editor names
	App     conversation.Options
	Session session.Settings
}

// Serve speaks the protocol until in ends or ctx does. Turns in progress are then stopped and stored.
// The protocol's library takes messages of at most 10 MiB.
func Serve(ctx context.Context, o Options, in io.Reader, out io.Writer) error {
	s := &server{opts: o, sessions: map[sdk.SessionId]*link{}, ready: make(chan struct{})}
	s.conn = sdk.NewAgentSideConnection(s, out, in)
	s.conn.SetLogger(slog.New(slog.DiscardHandler))
	close(s.ready)
	select {
	case <-s.conn.Done():
	case <-ctx.Done():
	}
	s.mu.Lock()
	open := s.sessions
	s.sessions = nil
	s.mu.Unlock()
	var errs []error
	for _, one := range open {
		errs = append(errs, one.close())
	}
	return cmp.Or(ctx.Err(), errors.Join(errs...))
}

type server struct {
	opts  Options
	conn  *sdk.AgentSideConnection
	ready chan struct{} // closed once conn is set

	mu       sync.Mutex
	sessions map[sdk.SessionId]*link // nil once the server has ended
}

// rpcError carries the cause and the next step in the message, which is all that editors show.
func rpcError(err error) error {
	if err == nil {
		return nil
	}
	code := codeFailed
	if session.KindOf(err) == session.Usage {
		code = codeInvalid
	}
	return &sdk.RequestError{Code: code, Message: strings.TrimSpace(err.Error() + "\n" + hint.Of(err))}
}

func (s *server) Initialize(context.Context, sdk.InitializeRequest) (sdk.InitializeResponse, error) {
	return sdk.InitializeResponse{
		ProtocolVersion: sdk.ProtocolVersionNumber,
		AgentInfo:       &sdk.Implementation{Name: "ambit", Version: version.String()},
		AuthMethods:     []sdk.AuthMethod{},
		AgentCapabilities: sdk.AgentCapabilities{
			LoadSession:        true,
			PromptCapabilities: sdk.PromptCapabilities{EmbeddedContext: true, Image: true},
			SessionCapabilities: sdk.SessionCapabilities{
				Close:  &sdk.SessionCloseCapabilities{},
				List:   &sdk.SessionListCapabilities{},
				Resume: &sdk.SessionResumeCapabilities{},
			},
		},
	}, nil
}

// folder is where a session starts. Over SSH, the editor may name one that exists only on its own machine.
func (s *server) folder(cwd string) (dir, notice string) {
	if s.opts.Pinned {
		return s.opts.Config.Dir, ""
	}
	if path, err := fspath.Resolve("/", cwd); err == nil && path.Folder && filepath.IsAbs(cwd) {
		return path.Real, ""
	}
	return s.opts.Config.Dir, fmt.Sprintf(
		"There is no folder %s on this host, so the session works in %s. `ambit acp --dir FOLDER` chooses another.",
		cwd, s.opts.Config.Dir)
}

// open starts a session, or takes up the stored one with this id.
func (s *server) open(ctx context.Context, id sdk.SessionId, cwd string, servers []sdk.McpServer) (*link, error) {
	<-s.ready
	if err := s.drop(id); err != nil {
		return nil, err
	}
	options := s.opts.Config
	one := &link{conn: s.conn}
	var notice string
	if options.Dir, notice = s.folder(cwd); notice != "" {
		one.held = append(one.held, notice)
	}
	if len(servers) > 0 {
		one.held = append(one.held, "The editor's MCP servers are not used: only those in this host's config are.")
	}
	cfg, err := config.Load(options)
	if err != nil {
		return nil, &hint.UsageError{Err: err}
	}
	if one.workspace, err = session.OpenWorkspace(context.WithoutCancel(ctx), cfg, s.opts.App); err != nil {
		return nil, err
	}
	settings := s.opts.Session
	settings.ID, settings.ReplayAll = string(id), true
	if err := one.start(context.WithoutCancel(ctx), settings); err != nil {
		return nil, errors.Join(err, one.workspace.Close())
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.sessions == nil || len(s.sessions) >= maxSessions {
		return nil, errors.Join(fmt.Errorf("at most %d sessions can be open; close one", maxSessions), one.close())
	}
	s.sessions[one.id] = one
	return one, nil
}

func (s *server) drop(id sdk.SessionId) error {
	s.mu.Lock()
	one := s.sessions[id]
	delete(s.sessions, id)
	s.mu.Unlock()
	if one == nil {
		return nil
	}
	return one.close()
}

func (s *server) find(id sdk.SessionId) (*link, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if one := s.sessions[id]; one != nil {
		return one, nil
	}
	return nil, &hint.UsageError{Err: hint.With(fmt.Errorf("the session %s is not open", id), "Load it first.")}
}

func (s *server) NewSession(ctx context.Context, r sdk.NewSessionRequest) (sdk.NewSessionResponse, error) {
	one, err := s.open(ctx, "", r.Cwd, r.McpServers)
	if err != nil {
		return sdk.NewSessionResponse{}, rpcError(err)
	}
	// The editor learns the session's id from this reply, so updates must follow it.
	// The request's context ends once it is sent.
	context.AfterFunc(ctx, one.greet)
	return sdk.NewSessionResponse{SessionId: one.id, Modes: one.modes()}, nil
}

func (s *server) LoadSession(ctx context.Context, r sdk.LoadSessionRequest) (sdk.LoadSessionResponse, error) {
	one, err := s.reopen(ctx, r.SessionId, r.Cwd, r.McpServers)
	if err != nil {
		return sdk.LoadSessionResponse{}, err
	}
	one.replay()
	one.greet()
	return sdk.LoadSessionResponse{Modes: one.modes()}, nil
}

func (s *server) ResumeSession(ctx context.Context, r sdk.ResumeSessionRequest) (sdk.ResumeSessionResponse, error) {
	one, err := s.reopen(ctx, r.SessionId, r.Cwd, r.McpServers)
	if err != nil {
		return sdk.ResumeSessionResponse{}, err
	}
	one.greet()
	return sdk.ResumeSessionResponse{Modes: one.modes()}, nil
}

func (s *server) reopen(ctx context.Context, id sdk.SessionId, cwd string, servers []sdk.McpServer) (*link, error) {
	if id == "" {
		return nil, rpcError(&hint.UsageError{Err: errors.New("the request names no session")})
	}
	if one, err := s.find(id); err == nil && one.unused() { // An unused session is not in the store yet.
		return one, nil
	}
	one, err := s.open(ctx, id, cwd, servers)
	return one, rpcError(err)
}

func (s *server) CloseSession(_ context.Context, r sdk.CloseSessionRequest) (sdk.CloseSessionResponse, error) {
	return sdk.CloseSessionResponse{}, rpcError(s.drop(r.SessionId))
}

func (s *server) Prompt(ctx context.Context, r sdk.PromptRequest) (sdk.PromptResponse, error) {
	one, err := s.find(r.SessionId)
	if err != nil {
		return sdk.PromptResponse{}, rpcError(err)
	}
	reason, err := one.prompt(ctx, r.Prompt)
	return sdk.PromptResponse{StopReason: reason}, rpcError(err)
}

// Cancel has nothing to add: the connection has already ended the prompt's context.
func (s *server) Cancel(context.Context, sdk.CancelNotification) error { return nil }

func (s *server) SetSessionMode(ctx context.Context, r sdk.SetSessionModeRequest) (sdk.SetSessionModeResponse, error) {
	one, err := s.find(r.SessionId)
	if err == nil {
		err = one.setMode(ctx, string(r.ModeId))
	}
	return sdk.SetSessionModeResponse{}, rpcError(err)
}

// Authenticate succeeds: whoever can start ambit here is already the user.
func (s *server) Authenticate(context.Context, sdk.AuthenticateRequest) (sdk.AuthenticateResponse, error) {
	return sdk.AuthenticateResponse{}, nil
}

// The methods below are required by the interface, but are not advertised to the editor.

func (s *server) Logout(context.Context, sdk.LogoutRequest) (sdk.LogoutResponse, error) {
	return sdk.LogoutResponse{}, sdk.NewMethodNotFound(sdk.AgentMethodLogout)
}

func (s *server) DeleteSession(context.Context, sdk.DeleteSessionRequest) (sdk.DeleteSessionResponse, error) {
	return sdk.DeleteSessionResponse{}, sdk.NewMethodNotFound(sdk.AgentMethodSessionDelete)
}

func (s *server) SetSessionConfigOption(
	context.Context, sdk.SetSessionConfigOptionRequest,
) (sdk.SetSessionConfigOptionResponse, error) {
	return sdk.SetSessionConfigOptionResponse{}, sdk.NewMethodNotFound(sdk.AgentMethodSessionSetConfigOption)
}
