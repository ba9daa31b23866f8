package raftlog

import (
	"context"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/shoal-cluster/shoal/internal/wire/pace"
)

// contacts records which managers answer the primary's heartbeats. The zero value is ready for use.
type contacts struct {
	changes pace.Broadcast

	mu       sync.Mutex
	last     map[raft.ServerID]heartbeat
	followed map[raft.ServerID]heartbeat // the last that each manager has accepted
}

type heartbeat struct {
	sent     time.Time
	answered bool
	// term is the primary's term if the other manager has accepted it, and otherwise 0.
	term uint64
}

func (c *contacts) record(id raft.ServerID, beat heartbeat) {
	defer c.changes.Announce()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.last == nil {
		c.last, c.followed = map[raft.ServerID]heartbeat{}, map[raft.ServerID]heartbeat{}
	}
	if beat.sent.After(c.last[id].sent) { // one from an earlier term may time out late
		c.last[id] = beat
	}
	if beat.term > 0 && beat.sent.After(c.followed[id].sent) {
		c.followed[id] = beat
	}
}

// followedAt returns when the last heartbeat that a manager accepted in a term was sent, or zero.
func (c *contacts) followedAt(id raft.ServerID, term uint64) time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	if beat := c.followed[id]; beat.term == term {
		return beat.sent
	}
	return time.Time{}
}

func (c *contacts) of(id raft.ServerID) heartbeat {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.last[id]
}

// answering returns the servers that answer a heartbeat sent from now on. It waits until
// each has had one, or enough have answered.
func (c *contacts) answering(ctx context.Context, servers []raft.Server, enough int) (answered []raft.Server) {
	ctx, cancel := context.WithTimeout(ctx, peerTimeout)
	defer cancel()
	asked := time.Now()
	_ = c.changes.Await(ctx, func() bool { // after a timeout, those that have answered so far are the result
		outstanding := 0
		answered = nil
		for _, server := range servers {
			if beat := c.of(server.ID); beat.sent.Before(asked) {
				outstanding++
			} else if beat.answered {
				answered = append(answered, server)
			}
		}
		return outstanding == 0 || len(answered) >= enough
	})
	return answered
}

// watchedTransport records each heartbeat in contacts. Raft's own observations cannot tell who answers now:
// they come only with a change, and may be dropped or outlive their term.
type watchedTransport struct {
	*raft.NetworkTransport
	calls    <-chan raft.RPC // see relayCalls
	contacts *contacts
	// leads reports whether a term goes on, and a manager is still to be sent its log.
	leads    func(term uint64, id raft.ServerID) bool
	stopping <-chan struct{}
}

func (t watchedTransport) Consumer() <-chan raft.RPC { return t.calls }

func (t watchedTransport) AppendEntries(
	id raft.ServerID, target raft.ServerAddress, args *raft.AppendEntriesRequest, resp *raft.AppendEntriesResponse,
) error {
	sent := time.Now()
	err := t.NetworkTransport.AppendEntries(id, target, args, resp)
	if args.PrevLogEntry == 0 && len(args.Entries) == 0 { // a heartbeat
		beat := heartbeat{sent: sent, answered: err == nil}
		if beat.answered && resp.Success {
			beat.term = args.Term
		}
		t.contacts.record(id, beat)
	} else if err != nil {
		t.awaitReturn(id, args.Term, sent)
	}
	return err
}

// Close also closes the idle connections, which Raft's own leaves open.
func (t watchedTransport) Close() error {
	t.CloseStreams()
	return t.NetworkTransport.Close()
}

// awaitReturn delays the report of a failed call until the manager answers heartbeats again. After a few failures in a
// row Raft would back off for ten seconds, and a manager that had returned would lack the log for that long.
// Raft stops its heartbeats only after this has returned, so awaitReturn has to notice the end of the term itself.
func (t watchedTransport) awaitReturn(id raft.ServerID, term uint64, since time.Time) {
	for t.leads(term, id) {
		changed, beat := t.contacts.changes.Next(), t.contacts.of(id)
		if beat.answered && beat.sent.After(since) {
			return
		}
		select {
		case <-changed: // with each heartbeat, answered or not
		case <-t.stopping:
			return
		}
	}
}
