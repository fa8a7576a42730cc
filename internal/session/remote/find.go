package remote

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"syscall"
	"time"

	"ambit/internal/egress"
	"ambit/internal/record/seal"
	"ambit/internal/session"
	"ambit/internal/text/hint"
)

// greetingTimeout keeps one suspended session from holding up the list of all.
const greetingTimeout = 5 * time.Second

// List returns the live sessions of a data folder on this host, the last used first. It leaves out those that have had
// no input yet. keys may be nil. The error is about sessions that refused this process.
func List(data string, keys *seal.Keyring) ([]Info, error) {
	paths := Sockets(data)
	found, refusals := make([]Info, len(paths)), make([]error, len(paths))
	var asking sync.WaitGroup
	for i, path := range paths {
		asking.Go(func() {
			c, err := dial(path)
			if refusal, refused := errors.AsType[*session.Error](err); refused {
				refusals[i] = refusal
			} else if errors.Is(err, syscall.ECONNREFUSED) && stale(path) {
				removeSocket(data, path)
			}
			if err == nil {
				defer c.Close()
				_ = c.unlock(keys) // It stays locked.
				found[i] = c.Info
			}
		})
	}
	asking.Wait()
	found = slices.DeleteFunc(found, func(info Info) bool { return !info.Used })
	slices.SortFunc(found, func(a, b Info) int { return b.About.Updated.Compare(a.About.Updated) })
	return found, cmp.Or(refusals...)
}

// Find returns the live session with that id. If there is none, the error is that of List.
func Find(data, id string, keys *seal.Keyring) (info Info, found bool, err error) {
	all, err := List(data, keys)
	if i := slices.IndexFunc(all, func(info Info) bool { return info.ID == id }); i >= 0 {
		return all[i], true, nil
	}
	return Info{}, false, err
}

// In reports whether the session works in the folder dir.
func (i Info) In(dir string) bool {
	return i.About.Dir == string([]rune(dir)) // JSON has replaced the bytes that are not UTF-8.
}

// Join connects to a session that List has found. The caller leaves or closes the client.
func Join(info Info, keys *seal.Keyring) (*Client, error) {
	return enter(info, keys, request{Op: opJoin})
}

// Visit is Join for a chat, which gets only what the session admits it to. It does not count as a client, so it keeps
// no session from ending.
func Visit(info Info, keys *seal.Keyring, v session.Visitor) (*Client, error) {
	return enter(info, keys, request{Op: opVisit, Visitor: v})
}

func enter(info Info, keys *seal.Keyring, how request) (*Client, error) {
	c, err := redial(info)
	if err != nil {
		return nil, err
	}
	if c.Version != version {
		err = hint.Withf(fmt.Errorf("session %s runs in another version of ambit", info.ID),
			"End it with `ambit session stop %s`, and then resume it.", info.ID)
	} else if err = c.unlock(keys); err == nil {
		_, err = c.call(how)
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	return c.Client, nil
}

// Stop ends a session that List has found, and returns once its turn is stored. It needs no key.
func Stop(info Info) (Farewell, error) {
	c, err := redial(info)
	if err != nil {
		return Farewell{}, err
	}
	defer c.Close()
	r, err := c.call(request{Op: opStop})
	return r.Farewell, err
}

// A visit is a connection that has been greeted, and has not joined.
type visit struct {
	*Client
	greeting
}

func redial(info Info) (*visit, error) {
	c, err := dial(info.socket)
	if err == nil && c.Info.ID != info.ID {
		c.Close()
		err = errors.New("its process has gone on to another session")
	}
	if err != nil {
		return nil, hint.With(fmt.Errorf("cannot reach session %s: %w", info.ID, err), "Try again.")
	}
	return c, nil
}

func dial(path string) (*visit, error) {
	var conn net.Conn
	err := withAddress(path, func(address string) (err error) {
		conn, err = egress.LiveSession(address)
		return err
	})
	if err != nil {
		return nil, err
	}
	var hello greeting
	w := newWire(conn)
	_ = conn.SetReadDeadline(time.Now().Add(greetingTimeout))
	if _, err = sameUser(conn); err == nil {
		err = w.Receive(&hello)
	}
	if hello.Refusal != nil {
		err = hello.Refusal
	}
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	_ = conn.SetReadDeadline(time.Time{})
	hello.Info.socket = path
	return &visit{newClient(w), hello}, nil
}

// unlock answers the challenge, if there is one, and so completes the Info.
func (v *visit) unlock(keys *seal.Keyring) error {
	if v.Challenge == nil {
		return nil
	}
	secret, err := keys.Open(v.Challenge)
	if err != nil {
		return fmt.Errorf("cannot join session %s: %w", v.Info.ID, err)
	}
	r, err := v.call(request{Op: opProve, Proof: proofOf(secret)})
	if r.Info != nil {
		r.Info.socket = v.Info.socket
		v.Info = *r.Info
	}
	return err
}
