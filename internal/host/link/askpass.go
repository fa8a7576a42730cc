package link

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"time"

	"ambit/internal/egress"
	"ambit/internal/session/question"
	"ambit/internal/text/jsonline"
)

// A session's process has no terminal. So ssh asks about host keys, passphrases and PINs by running this binary as its
// SSH_ASKPASS, which hands the prompt to the session over a socket that exists only during the login.

const (
	askpassVar   = "AMBIT_ASKPASS" // a token, a space, and the socket
	maxAskpassed = 1 << 20
)

type prompt struct {
	Token, Text string
	Kind        string // ssh's SSH_ASKPASS_PROMPT: "confirm", "none" for a mere notice, or ""
}

type typed struct {
	Text  []byte
	Given bool
}

// IsAskpass reports whether ssh has started this run of the binary to ask something. A prompt has a space in it, or
// ends like one, which tells it from a command of ambit's that a ProxyCommand might run.
func IsAskpass(args []string, getenv func(string) string) bool {
	return len(args) == 2 && getenv(askpassVar) != "" && (args[1] == "" || strings.ContainsAny(args[1], " :?"))
}

// Askpass is the main of a run for which IsAskpass holds. It fails if there is no answer.
func Askpass(args []string, getenv func(string) string, out io.Writer) error {
	token, socket, _ := strings.Cut(getenv(askpassVar), " ")
	conn, err := egress.Askpass(socket)
	if err != nil {
		return err
	}
	defer conn.Close()
	stream := jsonline.New(conn, conn, maxAskpassed)
	if err := stream.Send(prompt{Token: token, Text: args[1], Kind: getenv("SSH_ASKPASS_PROMPT")}); err != nil {
		return err
	}
	var answer typed
	if err := stream.Receive(&answer); err != nil || !answer.Given {
		return errors.Join(question.ErrNoAnswer, err)
	}
	_, err = out.Write(append(answer.Text, '\n'))
	return err
}

// An askpassServer takes the questions of one run of ssh.
type askpassServer struct {
	env   []string
	close func()
}

func (c *Client) listenForAskpass(ctx context.Context, limit *time.Timer) (*askpassServer, error) {
	binary, err := os.Executable()
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "ambit-ssh-")
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("unix", dir+"/ask")
	if err != nil {
		return nil, errors.Join(err, os.Remove(dir))
	}
	ctx, cancel := context.WithCancel(ctx)
	token := rand.Text()
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go c.serveAskpass(ctx, conn, token, limit)
		}
	}()
	env := []string{"SSH_ASKPASS=" + binary, "SSH_ASKPASS_REQUIRE=force", askpassVar + "=" + token + " " + dir + "/ask"}
	return &askpassServer{
		// Before version 8.4, ssh asks this way only if there is a display. It forwards none.
		env: append(env, "DISPLAY=:0"),
		close: func() {
			cancel()
			_ = listener.Close()
			_ = os.RemoveAll(dir)
		},
	}, nil
}

func (c *Client) serveAskpass(ctx context.Context, conn net.Conn, token string, limit *time.Timer) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	stream := jsonline.New(conn, conn, maxAskpassed)
	var p prompt
	if stream.Receive(&p) != nil || subtle.ConstantTimeCompare([]byte(p.Token), []byte(token)) != 1 {
		return
	}
	if limit.Stop() {
		defer limit.Reset(joinTimeout)
	}
	_ = stream.Send(c.answerSSH(ctx, p)) // Without an answer, ssh fails and says why.
}

func (c *Client) answerSSH(ctx context.Context, p prompt) typed {
	// A server words the prompts of its own login, so these are stamped too.
	title := Stamp(c.opts.Host) + cleanText(strings.TrimSpace(p.Text))
	switch {
	case p.Kind == "none":
		c.opts.Notice(title)
		return typed{Given: true}
	case p.Kind == "confirm" || strings.Contains(p.Text, "(yes/no") || strings.Contains(p.Text, "type 'yes'"):
		q := question.Question{
			Kind: question.Interview, Header: "ssh", Title: title, Careful: true, ForTerminal: true,
			Options: []question.Option{{Label: "no"}, {Label: "yes"}},
		}
		a, err := c.opts.Ask(ctx, q)
		if err != nil || q.Check(a) != nil || len(q.Words(a)) == 0 {
			return typed{}
		}
		word := q.Words(a)[0] // It may be a fingerprint.
		return typed{Text: []byte(word), Given: p.Kind != "confirm" || word == "yes"}
	}
	password, err := c.opts.Ask.Password(ctx, "ssh "+c.opts.Host, title)
	return typed{Text: []byte(password), Given: err == nil}
}
