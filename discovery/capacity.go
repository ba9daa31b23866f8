package discovery

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/shoal-cluster/shoal/internal/wire/limit"
)

const (
	// countedFor is how long a member that is not live keeps its place. memberlist holds on to
	// the dead until it has probed every other member, so a bound on the live would bound nothing.
	countedFor = time.Hour
	sweepEvery = time.Minute
)

// count gives a member one of a bounded number of places, or renews the one that it has.
// Keys cost nothing, so whoever has the gossip key could otherwise fill every member's memory.
func (r *roster) count(p peer) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := time.Now()
	if now.Sub(r.swept) >= sweepEvery {
		r.swept = now
		maps.DeleteFunc(r.heard, func(old peer, at time.Time) bool {
			return now.Sub(at) >= countedFor && !slices.ContainsFunc(r.live[old.ID], func(m member) bool { return m.addr == old.Addr })
		})
	}
	if _, counted := r.heard[p]; !counted && len(r.heard) >= limit.GossipMembers {
		return fmt.Errorf("within the last hour gossip has had %w", limit.ErrMembers)
	}
	r.heard[p] = now
	return nil
}
