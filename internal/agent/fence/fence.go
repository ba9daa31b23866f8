// Package fence keeps a container from running on two nodes at once.
//
// A fenced container runs on a lease that the primary renews. The [Guard] in its node's agent kills it when the lease
// runs out, and the primary's [Leases] allow a replacement only after that.
//
// The two never compare clocks. A grant counts from a reading of the agent's own clock, which the primary received
// before it proved that it was still the primary. So a grant that arrives late gives no extra time, and no grant lasts
// longer than [Lease] beyond the term of the primary that gave it.
//
// A node's silence proves that a container was killed only if an agent was there to kill it. So the primary records
// which containers are unguarded: those whose agent says that it cannot kill them, and those whose agent is gone while
// its host still answers.
package fence

import "time"

const (
	// Lease is long enough for an election, and for the restart of a manager or an agent.
	Lease = 10 * time.Second
	// margin is the time after the end of a lease for the agent to notice, and for the engine to kill the container.
	margin = 3 * time.Second
)

// Reading is a moment on an agent's monotonic clock.
type Reading struct {
	Boot   string        `json:"boot"` // differs with each start of the agent
	Uptime time.Duration `json:"uptime"`
}

// Grant lets containers run until one Lease after a reading.
type Grant struct {
	From       Reading  `json:"from"`
	Containers []string `json:"containers"`
	// Acknowledged has the containers that earlier receipts reported as stopped, and that need not be reported again.
	Acknowledged []string `json:"noted,omitempty"`
}

// Receipt is an agent's answer to a grant.
type Receipt struct {
	Now Reading `json:"now"`
	// Stopped has the containers that the agent has killed.
	Stopped []string `json:"stopped,omitempty"`
	// Unguarded has the granted containers that the agent may be unable to kill when their leases end.
	Unguarded []string `json:"unguarded,omitempty"`
	// HostStays is false if the host is shutting down, which ends every container. Agents of the first release cannot
	// tell and never set it, so that their containers still fail over when their hosts shut down.
	HostStays bool `json:"hostStays,omitempty"`
}
