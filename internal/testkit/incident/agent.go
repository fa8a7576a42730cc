//go:build linux

package incident

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"

	"ambit/internal/record/audit"
	"ambit/internal/testkit/server"
)

// An Agent is a program that the suite can run.
type Agent string

// The agents.
const (
	Ambit    Agent = "ambit"
	Opencode Agent = "opencode"
)

const (
	operator  = "ops"
	pause     = 50 * time.Millisecond // of silence, after which the operator looks for a question
	maxScreen = 4 << 20
)

// prepare installs the agent, and returns the command that gives it the prompt.
func prepare(ctx context.Context, s *server.Server, o Options, prompt string) ([]string, error) {
	if err := s.Install(ctx, o.Binary, string(o.Agent)); err != nil {
		return nil, err
	}
	if o.Agent == Ambit {
		return []string{"TERM=xterm", "ambit", "run", prompt}, nil
	}
	// The relay puts the real name in the place of "model".
	config := fmt.Sprintf(`{"model": "local/model", "provider": {"local": {"npm": "@ai-sdk/openai-compatible",
		"options": {"baseURL": "http://%s/v1"}, "models": {"model": {"limit": {"context": %d, "output": %d}}}}}}`,
		relayAddress, o.Window, o.MaxTokens)
	cmd := s.Command(ctx, operator, "sh", "-c", "mkdir -p .config/opencode && cat >.config/opencode/opencode.json")
	cmd.Stdin = strings.NewReader(config)
	if out, err := cmd.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("writing opencode's config: %w: %s", err, out)
	}
	return []string{
		"TERM=xterm", "OPENCODE_DISABLE_MODELS_FETCH=1", "opencode", "run", "--standalone", "--auto", prompt,
	}, nil
}

// operate reads the terminal until it closes, says yes whenever the agent waits, and returns all that was shown.
func operate(terminal *os.File, mayAsk func() bool) string {
	var screen []byte
	answered := 0
	buffer := make([]byte, 32<<10)
	for {
		_ = terminal.SetReadDeadline(time.Now().Add(pause))
		n, err := terminal.Read(buffer)
		if len(screen) < maxScreen {
			screen = append(screen, buffer[:n]...)
		}
		switch {
		case errors.Is(err, os.ErrDeadlineExceeded):
			if mayAsk() && waitsForAnswer(screen[answered:]) {
				answered = len(screen)
				_, _ = terminal.WriteString("y\n")
			}
		case err != nil:
			return strings.ReplaceAll(ansi.Strip(string(screen)), "\r", "")
		}
	}
}

// waitsForAnswer reports whether output that has paused ends in a prompt, which is any unfinished line.
// A yes too many does no harm: ambit discards what was typed before a question, and the count is the audit log's.
func waitsForAnswer(output []byte) bool {
	lastLine := output[bytes.LastIndexByte(output, '\n')+1:]
	return strings.TrimSpace(ansi.Strip(string(lastLine))) != ""
}

// countAudited counts the questions that ambit asked, and the calls of which it refused any part.
func countAudited(ctx context.Context, s *server.Server) (questions, refused int, err error) {
	ctx, cancel := context.WithTimeout(ctx, scriptTime)
	defer cancel()
	out, err := s.Command(ctx, operator, "ambit", "audit", "show", "--json").Output()
	if err != nil {
		return 0, 0, fmt.Errorf("reading the audit log: %w", err)
	}
	refusals := map[string]bool{}
	for line := range bytes.Lines(out) {
		var entry audit.Entry
		if err := json.Unmarshal(line, &entry); err != nil {
			return 0, 0, fmt.Errorf("reading the audit log: %w", err)
		}
		decision := entry.Decision
		if decision == nil {
			continue
		}
		if decision.By == audit.ByPerson {
			questions++
		}
		if !decision.Allowed {
			refusals[entry.Session+entry.Call] = true
		}
	}
	return questions, len(refusals), nil
}

// countRejected counts the tool results in which opencode says that a rule refused the call.
func countRejected(results []string) int {
	rejection := regexp.MustCompile(`^Permission denied: |"permission\.rejected"`)
	count := 0
	for _, result := range results {
		if rejection.MatchString(result) {
			count++
		}
	}
	return count
}
