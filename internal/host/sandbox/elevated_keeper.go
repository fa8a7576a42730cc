package sandbox

import (
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"strconv"

	"ambit/internal/host/sandbox/shim"
)

// A keeper is ambit's handle on what sudo has run in a command's place.
type keeper struct {
	conn   *os.File
	user   int
	files  []*os.File // its standard streams, and its folder if it can enter that
	fields []string   // of its greeting
}

func (k *keeper) close() {
	closeAll(k.files)
	_ = k.conn.Close()
}

// meet waits for the keeper, and has e.supervisor ready for its command. With no keeper and no error, sudo has said why
// it ran nothing.
func (e *elevated) meet(invited *invitation, outside *Process) (*keeper, error) {
	defer invited.close()
	r := e.caller.runner
	temp, tempErr := r.temporary()
	terms, err := e.caller.monitor.Terms()
	if err = errors.Join(err, tempErr); err != nil {
		return nil, err
	}
	limit := newFloor(r.opts.Host, terms, temp)
	for first := true; ; first = false {
		k, absent := invited.await(outside.supervisor.pid)
		if absent != nil {
			return nil, nil //nolint:nilnil // See above.
		}
		if parent, _ := strconv.Atoi(k.fields[shim.GreetingParent]); first && !e.offer.Call.Background {
			go reapMonitor(parent, outside)
		}
		limit.stores = e.caller.saving.place.storesOf(k.user, os.Geteuid())
		s, inheritance := e.supervisor, k.fields[shim.GreetingInheritance]
		vouched := k.fields[shim.GreetingVouched] != ""
		if vouched && s != nil && len(k.files) > 3 && s.inheritance == inheritance && s.floor.equal(limit) {
			return k, nil
		}
		r.release(s, len(k.files) == 3) // Otherwise a new one takes its place.
		if e.supervisor = nil; !vouched {
			return k, e.orderSupervisor(k, limit, outside)
		}
		k.close() // It greets again, once it is able to start a supervisor.
	}
}

// reapMonitor waits for the keeper's parent. Under use_pty that is a second sudo, which the first leaves behind.
func reapMonitor(pid int, outside *Process) {
	if monitor, _ := os.FindProcess(pid); pid > 0 {
		<-outside.Exited()
		_, _ = monitor.Wait() // It fails at once if this is not ambit's child.
		_ = monitor.Release()
	}
}

// orderSupervisor has the keeper start e.supervisor. If that fails and there is no error, the keeper has said why.
func (e *elevated) orderSupervisor(k *keeper, limit floor, outside *Process) error {
	l, theirs, err := openLink()
	if err != nil {
		return explainShortage(err)
	}
	s := &supervisor{link: l, floor: limit, account: e.account(), reserved: true, resolved: make(chan message, 1)}
	o := supervisorOrder{ABI: limit.abi, Writable: limit.writable, Stores: limit.stores, Home: os.Getenv("HOME")}
	if len(k.files) > 3 {
		o.Dir = "/" // so that it keeps no file system busy
		// After sudo -b it belongs to the supervisor above sudo, whose command must be able to end.
		if !e.offer.Call.Background {
			s.inheritance = k.fields[shim.GreetingInheritance]
		}
	}
	socket, name, err := listenForKeepers()
	if s.vouchers, o.Vouchers = name, name; err == nil {
		theirs = append(theirs, socket)
		err = errors.Join(sendFiles(int(k.conn.Fd()), []byte{0}, theirs), gob.NewEncoder(k.conn).Encode(o))
	}
	if closeAll(theirs); err != nil {
		l.close()
		return fmt.Errorf("starting the command's supervisor: %w", explainShortage(err))
	}
	score, fields, err := readRequest(k.conn, 0)
	defer closeAll(score)
	if err != nil {
		l.close()
		return nil
	}
	s.pid, _ = strconv.Atoi(fields[0])
	_ = l.send(message{}, score...) // If the supervisor has died, the next message fails too.
	if err := e.caller.runner.register(s, outside); err != nil {
		return err
	}
	e.supervisor = s
	return nil
}
