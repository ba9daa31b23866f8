package sockets

import (
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"
)

// This file keeps the files of the sockets in order. It needs no engine.

const (
	// tendInterval is how often the files are looked at, and an engine that is down is tried again.
	tendInterval = time.Second
	// revivedSuffix names an empty file whose time is the socket's revived. An agent that is killed before it has
	// restarted the containers thus leaves that to the next.
	revivedSuffix = ".revived"
)

// socketName matches what rand.Text returns.
var socketName = regexp.MustCompile(`^[A-Z2-7]{26,}$`)

// resume takes over the sockets of earlier agents.
func (k *Keeper) resume() {
	k.mu.Lock()
	defer k.mu.Unlock()
	entries, _ := os.ReadDir(k.config.Folder) // There is no folder until there has been a socket.
	for _, entry := range entries {
		path := filepath.Join(k.config.Folder, entry.Name())
		if !k.adopt(path) && k.sockets[strings.TrimSuffix(path, revivedSuffix)] == nil {
			_ = os.Remove(path) // An agent was killed while it made or removed a socket.
		}
	}
	for _, name := range k.config.Holder.Names() {
		if base, ours := strings.CutPrefix(name, heldPrefix); ours {
			k.adopt(filepath.Join(k.config.Folder, base))
		}
	}
}

// adopt takes up the socket at path, unless it is known. It reports whether a socket can have that path.
// The caller holds k.mu.
func (k *Keeper) adopt(path string) bool {
	if filepath.Dir(path) != k.config.Folder || !socketName.MatchString(filepath.Base(path)) {
		return false
	}
	if k.sockets[path] != nil {
		return true
	}
	s := &socket{path: path}
	k.sockets[path] = s
	k.opened.Announce()
	if file, err := os.Lstat(path); err == nil {
		s.opened = file.ModTime()
	}
	if note, err := os.Stat(path + revivedSuffix); err == nil {
		s.revived = note.ModTime()
	}
	if held, err := k.config.Holder.Get(s.heldName()); err == nil {
		defer held.Close()
		if listener, err := net.FileListener(held); err == nil {
			k.serve(s, listener)
		}
	}
	k.mend(s)
	return true
}

// tend mends every socket, and asks for a review if one needs that although no event will say so.
func (k *Keeper) tend() {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, s := range k.sockets {
		if k.mend(s); !s.revived.IsZero() || k.isAbandoned(s) {
			select {
			case k.reviewDue <- struct{}{}:
			default:
			}
		}
	}
}

// mend has a socket listen at its path, with the access that the engine's has now. The caller holds k.mu.
func (k *Keeper) mend(s *socket) {
	var err error
	// An engine that finds no file at the source of a bind makes a folder there.
	if file, statErr := os.Lstat(s.path); s.stop == nil || os.IsNotExist(statErr) ||
		statErr == nil && file.Mode().Type() != fs.ModeSocket {
		err = k.revive(s)
	} else if wanted := k.accessFor(s.path); wanted != s.access {
		s.access = wanted
		err = wanted.apply(s.path)
	}
	if err != nil {
		k.warning.Do(func() { k.config.Log.WithError(err).Warn("Cannot keep the socket of a container in order") })
	}
}

// revive notes the revival before the holder has the listener. So wherever an agent is killed, the next finds either
// the note or a dead socket. The caller holds k.mu.
func (k *Keeper) revive(s *socket) error {
	if s.stop != nil {
		s.stop()
		s.stop = nil
	}
	k.config.Holder.Drop(s.heldName())
	return k.listen(s, func() {
		s.revived = time.Now()
		note := s.path + revivedSuffix
		if os.WriteFile(note, nil, 0o600) == nil { // Without the note, this agent still restarts the containers.
			_ = os.Chtimes(note, s.revived, s.revived)
		}
	})
}
