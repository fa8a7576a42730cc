package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"os/signal"
	"syscall"

	"ambit/internal/host/sandbox"
	"ambit/internal/session"
	"ambit/internal/session/remote"
)

// A launch is all that a terminal tells its session's process. It holds bytes, as arguments need not be UTF-8.
type launch struct {
	Args [][]byte
	Keys [][]byte // the identity files, unlocked
}

// startSession opens a session in a process of its own. If there can be none, it opens it in this one, and the
// process that it returns is nil.
func (c *cli) startSession(o session.Options) (*remote.Client, *sandbox.SessionProcess) {
	process, err := sandbox.StartSession()
	if err == nil {
		if err = c.sendLaunch(process.Conn); err == nil {
			return remote.Inherit(process.Conn), process
		}
		_ = process.Conn.Close()
	}
	ours, theirs := net.Pipe()
	go remote.Keep(context.Background(), theirs, remote.KeepOptions{Session: o, Bound: err})
	return remote.Inherit(ours), nil
}

// sendLaunch waits for a receipt, so that nothing which follows is read as part of the launch.
func (c *cli) sendLaunch(conn net.Conn) error {
	l := launch{Keys: c.keys}
	for _, arg := range c.args {
		l.Args = append(l.Args, []byte(arg))
	}
	data, err := json.Marshal(l)
	if err == nil {
		_, err = conn.Write(data)
	}
	if err == nil {
		_, err = io.ReadFull(conn, make([]byte, 1))
	}
	return err
}

// SessionMain is Main for the process of an interactive session. It runs the terminal's own command line.
func SessionMain() int {
	c := newCLI()
	if err := c.receiveLaunch(); err != nil {
		return c.report(fmt.Errorf("only ambit itself can start a session's process: %w", err))
	}
	return c.main()
}

func (c *cli) receiveLaunch() (err error) {
	if c.firstTerminal, err = sandbox.AcceptSession(); err != nil {
		return err
	}
	var l launch
	if err := json.NewDecoder(c.firstTerminal).Decode(&l); err != nil {
		return err
	}
	c.args, c.keys = []string{}, l.Keys
	for _, arg := range l.Args {
		c.args = append(c.args, string(arg))
	}
	_, err = c.firstTerminal.Write([]byte{0})
	return err
}

// keep runs the session in the process that SessionMain has begun.
func (c *cli) keep(ctx context.Context, o session.Options) {
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGTERM, os.Interrupt)
	defer stop()
	// These are caught and dropped. If they were ignored, commands would inherit that.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP, syscall.SIGPIPE)
	opts := remote.KeepOptions{Session: o}
	if warning := logoutWarning(os.DirFS("/"), c.getenv); warning != "" {
		opts.Warnings = []string{warning}
	}
	remote.Keep(ctx, c.firstTerminal, opts)
}
