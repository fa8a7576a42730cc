package private

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

const memoryPrefix = "ambit-memory-"

// A Memory is a process's own folder in a memory file system. The zero value stands for none.
type Memory struct {
	Dir  string
	lock Lock
}

func memoryPlaces(getenv func(string) string) (places []string) {
	for _, dir := range []string{"/dev/shm", getenv("XDG_RUNTIME_DIR"), "/run/shm", "/tmp", "/run"} {
		if resolved, err := filepath.EvalSymlinks(dir); err == nil && filepath.IsAbs(dir) && inMemory(resolved) {
			places = append(places, resolved)
		}
	}
	return places
}

// NewMemory makes the folder, if the host has a place for it.
func NewMemory(getenv func(string) string) Memory {
	for _, place := range memoryPlaces(getenv) {
		for range 3 { // a sweep may take the folder before it is locked
			dir, err := os.MkdirTemp(place, memoryPrefix)
			if err != nil {
				break
			}
			if lock, err := Exclusive(dir+"/lock", 0); err == nil {
				return Memory{dir, lock}
			}
			os.Remove(dir)
		}
	}
	return Memory{}
}

// Remove removes the folder, except for files that commands moved there. It passes a notice about those to tell.
func (m Memory) Remove(tell func(notice string)) {
	if m.Dir == "" {
		return
	}
	defer m.lock.Unlock()
	emptyMemory(m.Dir, func(s Scratch) { s.Release(tell) })
}

// ClearMemory is Remove for the folder of a process that was killed. The next sweep reports any files that are kept.
func ClearMemory(dir string) {
	if lock, err := Exclusive(dir+"/lock", time.Second); err == nil {
		defer lock.Unlock()
		emptyMemory(dir, func(s Scratch) { s.Clear() })
	}
}

func emptyMemory(dir string, clearScratch func(Scratch)) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		switch name := entry.Name(); {
		case strings.HasPrefix(name, ScratchPrefix):
			clearScratch(Scratch(dir + "/" + name))
		case name != "lock":
			RemoveTree(dir + "/" + name)
		}
	}
	os.Remove(dir + "/lock")
	os.Remove(dir)
}

// SweepMemory removes the folders that this user's killed processes left, as Remove does.
func SweepMemory(getenv func(string) string, tell func(notice string)) {
	for _, place := range memoryPlaces(getenv) {
		entries, _ := os.ReadDir(place)
		for _, entry := range entries {
			if !entry.IsDir() || !strings.HasPrefix(entry.Name(), memoryPrefix) {
				continue
			}
			if info, err := entry.Info(); err != nil || int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid() {
				continue
			}
			dir := filepath.Join(place, entry.Name())
			if lock, err := Exclusive(dir+"/lock", 0); err == nil {
				Memory{dir, lock}.Remove(tell)
			}
		}
	}
}
