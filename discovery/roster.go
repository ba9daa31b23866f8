package discovery

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/memberlist"

	"github.com/shoal-cluster/shoal/internal/wire/limit"
	"github.com/shoal-cluster/shoal/internal/wire/pace"
)

const (
	// maxLost bounds the members that are remembered as lost. None is forgotten because of its age, since a partition
	// can last any time.
	maxLost = 256

	// A diagnosis shows up to maxDepartures members that left within recentDeparture.
	maxDepartures   = 64
	recentDeparture = 5 * time.Minute

	// countedFor is how long a member that is not live still counts towards the limit on members. memberlist holds on
	// to the dead until it has probed every other member, so a limit on the live ones would not bound its memory.
	countedFor = time.Hour
	sweepEvery = time.Minute
)

// roster is our own table of members, fed by memberlist's events. Those come
// under memberlist's lock, so nothing here blocks or calls back into it.
type roster struct {
	changes pace.Broadcast
	// frozen makes the roster ignore further events: a member that is leaving soon thinks all others dead.
	frozen atomic.Bool

	mu         sync.Mutex          // guards all below
	live       map[string][]member // by ID; several while a node moves or has a twin
	lost       []peer              // oldest first
	departures []departure         // oldest first

	// heard has every member that memberlist may be holding, with the time when it was last mentioned.
	heard map[peer]time.Time
	swept time.Time
}

// newRoster starts with the peers of an earlier run as lost.
func newRoster(remembered []peer) *roster {
	return &roster{live: map[string][]member{}, lost: remembered, heard: map[peer]time.Time{}}
}

// NotifyAlive admits only a node that signed its own card for the address it is at, and
// for which there is room.
func (r *roster) NotifyAlive(node *memberlist.Node) error {
	m, err := readMember(node)
	switch {
	case err != nil:
		return err
	case node.Name != m.name():
		return errors.New("its name does not match its key and address")
	case slices.Contains(r.withID(m.id), m): // verified before; every exchange of state repeats every member
	case !m.signatureValid():
		return errors.New("its signature is wrong")
	}
	return r.count(m.peer())
}

func (r *roster) NotifyJoin(node *memberlist.Node) {
	r.replace(node, func(m member, others []member) []member {
		r.lost = slices.DeleteFunc(r.lost, func(p peer) bool { return p.ID == m.id || p.Addr == m.addr })
		r.departures = slices.DeleteFunc(r.departures, func(d departure) bool {
			return d.addr == m.addr || d.id == m.id && len(others) == 0
		})
		return append(others, m)
	})
}

func (r *roster) NotifyUpdate(node *memberlist.Node) { r.NotifyJoin(node) }

// NotifyLeave cannot tell a goodbye from a crash or a partition, so it assumes
// that the member may come back.
func (r *roster) NotifyLeave(node *memberlist.Node) {
	r.replace(node, func(m member, others []member) []member {
		if moved := len(others) > 0; !moved {
			r.lose(m.peer())
		}
		// It has not departed if a later run of it is live at another address.
		if !slices.ContainsFunc(others, func(other member) bool { return byStart(other, m) > 0 }) {
			r.departures = append(r.departures[max(0, len(r.departures)+1-maxDepartures):], departure{m, time.Now()})
		}
		return others
	})
}

// replace sets the live members that have node's ID to what edit makes of
// those at other addresses.
func (r *roster) replace(node *memberlist.Node, edit func(m member, others []member) []member) {
	m, err := readMember(node)
	r.mu.Lock()
	defer r.mu.Unlock()
	if err != nil || r.frozen.Load() {
		return
	}
	others := slices.DeleteFunc(r.live[m.id], func(old member) bool { return old.addr == m.addr })
	if r.live[m.id] = edit(m, others); len(r.live[m.id]) == 0 {
		delete(r.live, m.id)
	}
	r.changes.Announce()
}

// lose remembers a peer as lost. It makes room by forgetting the oldest agent, or failing that the oldest manager.
func (r *roster) lose(p peer) {
	r.lost = append(r.lost, p)
	if len(r.lost) > maxLost {
		oldest := max(0, slices.IndexFunc(r.lost, func(p peer) bool { return !p.Manager }))
		r.lost = slices.Delete(r.lost, oldest, oldest+1)
	}
}

func (r *roster) withID(id string) []member {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.live[id])
}

// has reports whether some live member matches.
func (r *roster) has(match func(member) bool) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, members := range r.live {
		if slices.ContainsFunc(members, match) {
			return true
		}
	}
	return false
}

func (r *roster) hasManager() bool {
	return r.has(func(m member) bool { return m.Manager })
}

func (r *roster) managers() (entries []Entry) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, members := range r.live {
		if m := slices.MaxFunc(members, byStart); m.Manager {
			entries = append(entries, m.entry())
		}
	}
	slices.SortFunc(entries, func(a, b Entry) int { return strings.Compare(a.ID, b.ID) })
	return entries
}

// size counts the live nodes.
func (r *roster) size() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.live)
}

// livePeers returns the live members whose ID is not the given one.
func (r *roster) livePeers(except string) []peer {
	r.mu.Lock()
	defer r.mu.Unlock()
	peers := make([]peer, 0, len(r.live))
	for _, members := range r.live {
		for _, m := range members {
			if m.id != except {
				peers = append(peers, m.peer())
			}
		}
	}
	return peers
}

func (r *roster) lostPeers() []peer {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.lost)
}

// incumbents holds, by ID, the gossip address of the member reported for it.
type incumbents map[string]netip.AddrPort

// engines returns an entry for each node with an engine, ordered by ID. Of
// members that share an ID it takes the incumbent, or else the one that started first.
func (r *roster) engines(before incumbents) ([]Entry, incumbents) {
	r.mu.Lock()
	chosen := make([]member, 0, len(r.live))
	for id, members := range r.live {
		if m, ok := chooseEngine(members, before[id]); ok {
			chosen = append(chosen, m)
		}
	}
	r.mu.Unlock()

	entries, after := make([]Entry, len(chosen)), make(incumbents, len(chosen))
	for i, m := range chosen {
		entries[i], after[m.id] = m.entry(), m.addr
	}
	slices.SortFunc(entries, func(a, b Entry) int { return strings.Compare(a.ID, b.ID) })
	return entries, after
}

func chooseEngine(twins []member, incumbent netip.AddrPort) (chosen member, ok bool) {
	for _, m := range twins {
		switch {
		case !m.Engine:
		case m.addr == incumbent:
			return m, true
		case !ok || byStart(m, chosen) < 0:
			chosen, ok = m, true
		}
	}
	return chosen, ok
}

// departure is a member that has left. A diagnosis needs those, because a member with a wrong address or a copied key
// is never live for long.
type departure struct {
	member
	at time.Time
}

// liveAndDeparted returns the live members, and those that have lately gone and are not back.
func (r *roster) liveAndDeparted() (live, departed []member) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, members := range r.live {
		live = append(live, members...)
	}
	for _, d := range r.departures {
		if time.Since(d.at) < recentDeparture {
			departed = append(departed, d.member)
		}
	}
	return live, departed
}

// count counts a member towards the limit, and fails if a new one would exceed it.
// Anyone can make any number of node keys, so whoever has the gossip key could otherwise fill every member's memory.
func (r *roster) count(p peer) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := time.Now()
	if now.Sub(r.swept) >= sweepEvery {
		r.swept = now
		maps.DeleteFunc(r.heard, func(old peer, at time.Time) bool {
			return now.Sub(at) >= countedFor &&
				!slices.ContainsFunc(r.live[old.ID], func(m member) bool { return m.addr == old.Addr })
		})
	}
	if _, counted := r.heard[p]; !counted && len(r.heard) >= limit.GossipMembers {
		return fmt.Errorf("within the last hour gossip has had %w", limit.ErrMembers)
	}
	r.heard[p] = now
	return nil
}
