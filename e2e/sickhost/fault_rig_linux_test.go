package sickhost

import (
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"
	_ "modernc.org/sqlite" // the driver for the check of the database

	"ambit/internal/record/audit"
	"ambit/internal/testkit"
	"ambit/internal/testkit/fakemodel"
)

// A chore is one prompt's work in a folder of its own. Its name is the prompt.
type chore struct {
	name string
	// tamper, if set, sees each answer of the model before it is sent.
	tamper func(step int, stream []byte) []byte
}

// An errand is a tool call, and what it does to one file.
type errand struct{ tool, input, file, before, after string }

const choreSteps = 6

func (c chore) errands() [choreSteps]errand {
	quoted := func(s string) []byte { data, _ := json.Marshal(s); return data }
	text := func(word string) string { return strings.Repeat(word+" and so on and so on\n", 400) }
	dir := "chores/" + c.name
	put := func(file, before, after string) errand {
		return errand{"write", fmt.Sprintf(`{"filePath":%q,"content":%s}`, file, quoted(after)), file, before, after}
	}
	run := func(file, more string) errand {
		return errand{"bash", fmt.Sprintf(`{"command":%s}`, quoted(more+"mkdir "+file)), file, "", "(a folder)"}
	}
	return [...]errand{
		put(dir+"/new.txt", "", text("new")),
		run(dir+"/first", `echo private > "$TMPDIR/note"; `),
		{"edit", `{"filePath":"` + dir + `/edited.txt","oldString":"old","newString":"edited","replaceAll":true}`,
			dir + "/edited.txt", text("old"), text("edited")},
		run(dir+"/second", "(setsid sleep 600 > /dev/null 2>&1 &); "),
		{"read", `{"filePath":"` + dir + `/replaced.txt"}`, dir + "/replaced.txt", "", ""},
		put(dir+"/replaced.txt", text("a longer text"), text("short")),
	}
}

// A faultHost runs chores. Its model answers from the request alone, so a run may end anywhere.
type faultHost struct {
	*testkit.Host
	t      *testing.T
	data   string
	random *rand.Rand
	chores sync.Map
	count  int
}

func newFaultHost(t *testing.T) *faultHost {
	h := &faultHost{Host: testkit.NewHost(t, `{"permission": {"bash": "allow"}}`), t: t,
		random: rand.New(rand.NewPCG(1, 9))}
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	h.Write("../home/.config/opencode/config.json", testkit.ProviderConfig(server.URL+"/v1"))
	h.data = h.Root + "/data"
	h.Env = append(h.Env, "AMBIT_DATA_DIR="+h.data, "TMPDIR="+h.Root+"/tmp")
	testkit.Must(t, os.Mkdir(h.Root+"/tmp", 0o700))
	return h
}

func (h *faultHost) newChore(tamper func(step int, stream []byte) []byte) chore {
	h.count++
	c := chore{fmt.Sprint("chore-", h.count), tamper}
	for _, e := range c.errands() {
		if e.before != "" {
			h.Write(e.file, e.before)
		}
	}
	h.chores.Store(c.name, c)
	return c
}

func (h *faultHost) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var request fakemodel.Request
	if body, err := io.ReadAll(r.Body); err != nil || json.Unmarshal(body, &request) != nil {
		http.NotFound(w, r)
		return
	}
	name, step := "", 0
	for _, m := range request.Messages {
		switch m.Role {
		case "user": // prompts in a row are joined
			name, step = m.Content[strings.LastIndex(m.Content, "\n")+1:], 0
		case "tool":
			step++
		}
	}
	found, _ := h.chores.Load(name)
	c, _ := found.(chore)
	stream := fakemodel.ChatStream("", "", "")
	if step < choreSteps {
		e := c.errands()[step]
		stream = fakemodel.ChatStream(fmt.Sprint(name, "-", step), e.tool, e.input)
	}
	if c.tamper != nil {
		stream = c.tamper(step, stream)
	}
	_, _ = w.Write(stream)
}

// atOnce runs each chore in a process of its own.
func (h *faultHost) atOnce(chores []chore) []testkit.Outcome {
	outcomes := make([]testkit.Outcome, len(chores))
	var all sync.WaitGroup
	for i, c := range chores {
		all.Go(func() { outcomes[i] = h.Run("run", c.name) })
	}
	all.Wait()
	return outcomes
}

// settled waits until no process is left, and checks the data folder.
// It returns the inputs of the calls on record as allowed.
func (h *faultHost) settled() (allowed []string) {
	h.t.Helper()
	testkit.Eventually(h.t, func() bool {
		for {
			if pid, err := unix.Wait4(-1, nil, unix.WNOHANG|unix.WALL, nil); pid <= 0 {
				return errors.Is(err, unix.ECHILD)
			}
		}
	}, func() string { return "a process is left:\n" + h.Shell(fmt.Sprint("ps -f --ppid ", os.Getpid())) })
	if left, _ := filepath.Glob(h.Root + "/tmp/*/tmp/*"); len(left) > 0 {
		h.t.Fatalf("a command's temporary files are left: %q", left)
	}
	for _, args := range [][]string{{"audit", "verify"}, {"session", "list"}} {
		if out := h.Run(args...); out.Code != 0 {
			h.t.Fatalf("after chore-%d, ambit %s: %+v", h.count, args, out)
		}
	}
	proposed := map[string]string{}
	for _, records := range []iter.Seq2[audit.Record, error]{audit.Records(h.data, nil), audit.Waiting(h.data, nil)} {
		for r, err := range records {
			testkit.Must(h.t, err)
			if r.Proposal != nil {
				proposed[r.Session+r.Call] = r.Proposal.Input
			} else if r.Decision != nil && r.Decision.Allowed {
				allowed = append(allowed, proposed[r.Session+r.Call])
			}
		}
	}
	return allowed
}

// done counts the errands of c that took effect. Each must be whole, and on record.
func (h *faultHost) done(c chore, allowed []string) (n int) {
	h.t.Helper()
	for _, e := range c.errands() {
		if e.tool == "read" { // It changes nothing, and is needed for the write after it.
			if slices.Contains(allowed, e.input) {
				n++
			}
			continue
		}
		got := h.Read(e.file)
		switch info, err := os.Stat(h.Path(e.file)); {
		case err == nil && info.IsDir():
			got = "(a folder)"
		case err == nil && got == "":
			got = "(empty)"
		}
		switch {
		case got == e.before:
		case got != e.after:
			h.t.Fatalf("%s is half written: %d bytes, %.40q", e.file, len(got), got)
		case !slices.Contains(allowed, e.input):
			h.t.Fatalf("%s was changed with no record", e.file)
		default:
			n++
		}
	}
	return n
}

// drafts lists the files that edits have left beside their targets.
func (h *faultHost) drafts(c chore) []string {
	left, _ := filepath.Glob(h.Path("chores/" + c.name + "/.*"))
	return left
}

// recovers checks the database page by page, and that a new chore is done in full.
func (h *faultHost) recovers(flags ...string) {
	h.t.Helper()
	c := h.newChore(nil)
	if out := h.Run(append([]string{"run", c.name}, flags...)...); out.Code != 0 ||
		h.done(c, h.settled()) != choreSteps {
		h.t.Fatalf("%s, with no fault: %+v", c.name, out)
	}
	db, err := sql.Open("sqlite", h.data+"/sessions.db")
	testkit.Must(h.t, err)
	defer db.Close()
	var verdict string
	if err := db.QueryRowContext(h.t.Context(), "PRAGMA integrity_check").Scan(&verdict); verdict != "ok" {
		h.t.Fatal("the database is damaged:", verdict, err)
	}
}
