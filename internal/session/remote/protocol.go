// Package remote lets a front end hold a session that runs in another process of the same user.
//
// A [Server] serves one session as JSON lines, and a [Client] is a session.Session at the other end. Each client has
// a connection of its own. It gets the next event when it has shown the last one. So a client that stops reading slows
// nothing, and an urgent notice counts as shown only when some client has shown it. A client that has no answer, or
// goes away, leaves a question open for the others.
//
// [Server.Publish] puts a socket in the data folder. Its name says nothing of the session: [List] asks each socket
// what it serves now, so nothing on disk can be out of date. [Join] and [Stop] act on what List has found.
//
// A published socket admits only the same user, and no process that an agent has started. A session that holds
// encrypted content also wants proof of a key.
package remote

import (
	"crypto/sha256"
	"net"

	"github.com/dustin/go-humanize/english"

	"ambit/internal/session"
	"ambit/internal/session/question"
	"ambit/internal/text/jsonline"
)

// version must rise when a message, or a type that one holds, changes its meaning. The greeting and opStop must work
// between any two versions, so that a new ambit can list and end the sessions of an old one.
const version = 1

// maxMessage bounds one line. It holds the longest prompt, even if JSON escapes all of it.
const maxMessage = 128 << 20

// An Activity says what a live session is doing.
type Activity string

// The activities.
const (
	Running Activity = "running" // a turn or a background job
	Waiting Activity = "waiting" // for the answer to a question
	Idle    Activity = "idle"
)

// Info describes a live session.
type Info struct {
	ID       string
	PID      int
	Activity Activity
	Used     bool // it has had input
	Clients  int  // how many have joined over a socket
	// Locked says that the session wants a key that was not given. About is then empty.
	Locked bool
	About  session.About

	socket string
}

// A Farewell is what a client learns as it leaves.
type Farewell struct {
	Ended    bool           // otherwise the session goes on
	InThread bool           // it belongs to a chat, which decides how long it stays live
	Err      *session.Error `json:",omitempty"` // from closing it
	Warnings []string       `json:",omitempty"`
	Jobs     int            `json:",omitempty"` // how many background jobs ended with it
}

// JobsEnded says what became of the background jobs, or is "". It has none of their text, so it needs no key.
func (f Farewell) JobsEnded() string {
	if f.Jobs == 0 {
		return ""
	}
	return english.Plural(f.Jobs, "background job", "") + " ended with the session."
}

// A greeting is the server's first line.
type greeting struct {
	Version   int
	Refusal   *session.Error `json:",omitempty"`
	Info      Info
	Challenge []byte `json:",omitempty"` // a sealed secret
}

type operation string

const (
	opProve       operation = "prove"
	opStop        operation = "stop"
	opJoin        operation = "join"
	opVisit       operation = "visit"
	opLeave       operation = "leave"
	opCheckDetach operation = "check-detach"
	opSubmit      operation = "submit"
	opAnswer      operation = "answer"
	opCancel      operation = "cancel"
	opComplete    operation = "complete"
	opHistory     operation = "history"
	opWatch       operation = "watch"
	// These two have the ID of their watch, and get no reply of their own.
	opShown   operation = "shown"
	opUnwatch operation = "unwatch"
)

type request struct {
	ID int64
	Op operation

	By       session.Actor   `json:",omitzero"`
	Input    session.Input   `json:",omitzero"`
	Question question.ID     `json:",omitzero"`
	Answer   question.Answer `json:",omitzero"`
	Turn     session.TurnID  `json:",omitzero"`
	After    session.Seq     `json:",omitzero"`
	Word     string          `json:",omitzero"`
	Proof    []byte          `json:",omitzero"`
	Visitor  session.Visitor `json:",omitzero"`
	End      bool            `json:",omitzero"`
	// Typed is the Text of Answer as bytes, because a password need not be UTF-8.
	Typed []byte `json:",omitzero"`
}

// A reply has the ID of its request. A watch gets one for each event, and then one with none.
type reply struct {
	ID  int64
	Err *session.Error `json:",omitzero"`

	Event    *session.Event  `json:",omitzero"`
	Turn     session.TurnID  `json:",omitzero"`
	Items    []session.Item  `json:",omitzero"`
	History  session.History `json:",omitzero"`
	Info     *Info           `json:",omitzero"`
	Farewell Farewell        `json:",omitzero"`
}

// proofOf answers a challenge. It is a hash, so that a false server cannot have a client decrypt records for it.
func proofOf(secret []byte) []byte {
	sum := sha256.Sum256(append([]byte("ambit-join\x00"), secret...))
	return sum[:]
}

// A wire is a connection that carries one JSON value on each line.
type wire struct {
	net.Conn
	*jsonline.Stream
}

func newWire(conn net.Conn) *wire { return &wire{conn, jsonline.New(conn, conn, maxMessage)} }
