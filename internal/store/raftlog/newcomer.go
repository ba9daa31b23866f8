package raftlog

import (
	"errors"
	"net"
	"sync/atomic"

	"github.com/hashicorp/raft"
)

// A manager that starts with an empty store may be one that has lost its store, and that the
// others still count as a voter. It has forgotten the writes that it acknowledged and the
// votes that it cast, and Raft's guarantees rest on both. So every newcomer takes three steps:
//
//  1. It answers no other manager until the primary has taken away any vote that it had.
//  2. It copies the log. Meanwhile it casts no vote, not even for itself, although the
//     older entries of the log may name it as a voter.
//  3. Once it has caught up it reports its progress, and the primary gives it a vote.

// newcomerKey is 1 in the database from its creation until the last of these steps.
const newcomerKey = "Newcomer"

var errNewcomer = errors.New("this manager casts no vote until it has copied the store")

// Copying reports whether this manager has yet to catch up with the log for the first time.
// Until then its state may lack anything.
func (l *Log) Copying() bool { return l.replica.disk.newcomer.Load() }

// Blank reports whether this manager has yet to be admitted, and so takes no part in the log.
func (l *Log) Blank() bool { return !l.replica.admitted.Load() }

// Admit lets this manager take part in the log. Call it once the primary has called Advance for it
// with blank set.
func (l *Log) Admit() { l.replica.admitted.Store(true) }

// guardedNetwork hangs up on other managers until this one is admitted.
type guardedNetwork struct {
	raft.StreamLayer
	admitted *atomic.Bool
}

func (n guardedNetwork) Accept() (net.Conn, error) {
	for {
		conn, err := n.StreamLayer.Accept()
		if err != nil || n.admitted.Load() {
			return conn, err
		}
		_ = conn.Close()
	}
}

// noteCaughtUp lets a newcomer vote from now on. If the disk fails, a later call tries again.
func (d *disk) noteCaughtUp() {
	if d.newcomer.Load() && d.SetUint64([]byte(newcomerKey), 0) == nil {
		d.newcomer.Store(false)
	}
}
