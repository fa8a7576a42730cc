package link

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"ambit/internal/egress"
	"ambit/internal/host/sandbox"
	"ambit/internal/text"
	"ambit/internal/text/hint"
	"ambit/internal/text/jsonline"
)

const (
	joinTimeout = time.Minute // not counting the time that a person takes to answer ssh
	maxNoise    = 1 << 20     // bytes before the greeting
	maxHops     = 16
)

// startScript runs the first ambit that speaks the protocol. The PATH of a login without a terminal is often short.
func startScript() string {
	return fmt.Sprintf(`found=none; for a in ambit /usr/local/bin/ambit "$HOME/%s"; do `+
		`command -v "$a" >/dev/null || continue; found=other; `+
		`"$a" link --speaks %d </dev/null >/dev/null 2>&1 && exec "$a" link; done; `+
		`echo; echo "%s$found $(uname -sm)"`, InstallPath, Protocol, missingWord)
}

// dial connects, and states the terms.
func (c *Client) dial(ctx context.Context, t Terms) (*conn, error) {
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	limit := time.AfterFunc(joinTimeout, func() { giveUp(fmt.Errorf("it did not answer in %s", joinTimeout)) })
	defer limit.Stop()
	ssh, loggedIn, err := c.startSSH(ctx, startScript(), limit)
	if err != nil {
		return nil, &LinkError{Host: c.opts.Host, Err: err}
	}
	keep := context.AfterFunc(ctx, ssh.kill)
	defer keep()
	stream := jsonline.New(ssh.Out, ssh.In, maxMessage)
	err = c.awaitGreeting(stream, ssh)
	loggedIn()
	if err == nil {
		t.Attended, t.HasPeers = c.opts.Ask != nil, c.opts.Peers != nil
		n := c.newConn(ssh, stream)
		if _, err = n.request(ctx, request{Op: opTerms, Terms: &t}, nil); err == nil {
			err = n.introducePeers(ctx)
		}
		if err == nil {
			return n, nil
		}
		n.close()
	}
	ssh.kill()
	if failed, ok := errors.AsType[*LinkError](err); ok {
		failed.Sent = false // The terms run nothing.
		if ctx.Err() != nil {
			failed.Err = context.Cause(ctx)
		}
	}
	return nil, err
}

func (c *Client) awaitGreeting(stream *jsonline.Stream, ssh *sshRun) error {
	for noise := 0; noise < maxNoise; {
		line, err := stream.ReadLine()
		if err != nil {
			return &LinkError{Host: c.opts.Host, Err: ssh.explain("connecting failed")}
		}
		noise += len(line) + 1
		if rest, ok := bytes.CutPrefix(line, []byte(missingWord)); ok {
			return missing(c.opts.Host, string(rest))
		}
		if rest, ok := bytes.CutPrefix(line, []byte(greetingWord)); ok {
			if string(rest) != strconv.Itoa(Protocol) { // A forced command has started another version.
				return missing(c.opts.Host, "other")
			}
			return nil
		}
	}
	err := hint.With(errors.New("its login wrote over 1 MB before ambit started"), "Quiet its shell's start-up files.")
	return &LinkError{Host: c.opts.Host, Err: err}
}

// An sshRun is one run of ssh.
type sshRun struct {
	*sandbox.SSH
	kill       func()
	unattended bool

	mu   sync.Mutex
	said string // the end of its standard error
}

func (c *Client) run(args, env []string) (*sshRun, error) {
	ctx, cancel := context.WithCancel(c.life)
	s := &sshRun{unattended: c.opts.Ask == nil}
	var err error
	if s.SSH, err = sandbox.StartSSH(ctx, args, env, s); err != nil {
		cancel()
		return nil, hint.With(err, "ambit reaches hosts with OpenSSH's client, which must be on PATH.")
	}
	s.kill = func() {
		cancel()
		_ = s.Out.Close()
	}
	return s, nil
}

// Write takes ssh's standard error. It slows a host that writes there without end.
func (s *sshRun) Write(p []byte) (int, error) {
	const kept = 1 << 10
	if len(p) > kept {
		time.Sleep(time.Millisecond)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.said = text.Tail(s.said+string(p), kept)
	return len(p), nil
}

// explain adds ssh's last words to what happened. Call it when ssh's output has ended.
func (s *sshRun) explain(what string) error {
	defer time.AfterFunc(time.Second, s.kill).Stop()
	code := s.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	lines := strings.FieldsFunc(s.said, func(r rune) bool { return r == '\r' || r == '\n' })
	said := cleanLine(strings.Join(lines[max(0, len(lines)-3):], " | "))
	if said == "" {
		return fmt.Errorf("%s (ssh ended with code %d)", what, code)
	}
	err := fmt.Errorf("%s: %s", what, said)
	if s.unattended && (strings.Contains(said, "Host key verif") || strings.Contains(said, "Permission denied")) {
		return hint.With(err, "Nobody is here to answer ssh. Connect once with ssh to check the host's key, "+
			"and add your own key to ssh-agent.")
	}
	return err
}

// garbled explains a line that is no message. It may be one that the link cut short.
func (s *sshRun) garbled(line []byte) error {
	return s.explain(fmt.Sprintf("the link broke at %q", text.Head(string(line), 40)))
}

// startSSH runs script on the host, if the perimeter admits the way there. The caller calls loggedIn when ssh has no
// more to ask. While a person is being asked, limit does not run.
func (c *Client) startSSH(
	ctx context.Context, script string, limit *time.Timer,
) (_ *sshRun, loggedIn func(), _ error) {
	hops := 0
	settings, err := c.admitRoute(egress.WithSession(ctx, c.opts.Terms.Conversation), c.opts.Host, true, &hops)
	if err != nil {
		return nil, nil, err
	}
	// The host gets no way back to this machine: no agent, display or port. Nor may a setting change the streams.
	args := []string{"-T", "-a", "-x", "-oClearAllForwardings=yes", "-oTunnel=no", "-oGSSAPIDelegateCredentials=no"}
	if settings["gssapidelegatecredentials"] == "" { // This ssh was built without it.
		args = args[:len(args)-1]
	}
	if settings["remotecommand"] != "" {
		args = append(args, "-oRemoteCommand=none")
	}
	if settings["controlpersist"] == "no" { // As a master, it would take the operator's other logins down with it.
		args = append(args, "-oControlMaster=no")
	}
	if settings["serveraliveinterval"] == "0" {
		args = append(args, "-oServerAliveInterval=10")
	}
	if settings["connecttimeout"] == "none" {
		args = append(args, "-oConnectTimeout=15")
	}
	env, loggedIn := c.opts.Environ, func() {}
	if c.opts.Ask == nil {
		args = append(args, "-oBatchMode=yes")
	} else {
		asker, err := c.listenForAskpass(ctx, limit)
		if err != nil {
			return nil, nil, err
		}
		env, loggedIn = slices.Concat(env, asker.env), asker.close
	}
	// The login shell may be any, so the script is one line with no quote, backslash or exclamation mark.
	ssh, err := c.run(append(args, "--", c.opts.Host, "sh -c '"+script+"'"), env)
	if err != nil {
		loggedIn()
	}
	return ssh, loggedIn, err
}

// admitRoute holds a destination and its jump hosts to the perimeter, and returns ssh's settings for it. Only the first
// of several jump hosts is reached by its own settings, which is what ownWay says.
func (c *Client) admitRoute(ctx context.Context, name string, ownWay bool, hops *int) (map[string]string, error) {
	if *hops++; *hops > maxHops {
		return nil, hint.With(errors.New("its jump hosts go round in a circle"), "Check ProxyJump in ~/.ssh/config.")
	}
	settings, err := c.settings(ctx, name)
	if err != nil {
		return nil, err
	}
	if jumps := settings["proxyjump"]; ownWay && jumps != "" && jumps != "none" {
		for i, jump := range strings.Split(jumps, ",") {
			if !strings.HasPrefix(jump, "ssh://") { // Only in this form may a destination have a port.
				jump = "ssh://" + jump
			}
			if _, err := c.admitRoute(ctx, jump, i == 0, hops); err != nil {
				return nil, fmt.Errorf("the jump host %s: %w", strings.TrimPrefix(jump, "ssh://"), err)
			}
		}
	}
	viaCommand := ownWay && settings["proxycommand"] != "" && settings["proxycommand"] != "none"
	return settings, c.opts.Dialer.AdmitSSH(ctx, net.JoinHostPort(settings["hostname"], settings["port"]), viaCommand)
}

// settings asks ssh what its config says of a destination.
func (c *Client) settings(ctx context.Context, name string) (map[string]string, error) {
	ssh, err := c.run([]string{"-G", "-T", "--", name}, c.opts.Environ)
	if err != nil {
		return nil, err
	}
	defer ssh.kill()
	defer context.AfterFunc(ctx, ssh.kill)()
	_ = ssh.In.Close()
	out, err := io.ReadAll(io.LimitReader(ssh.Out, maxNoise))
	if err != nil || ssh.Wait() != 0 {
		return nil, ssh.explain("ssh cannot read its settings")
	}
	settings := map[string]string{}
	for line := range strings.Lines(string(out)) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		settings[key] = value
	}
	return settings, nil
}
