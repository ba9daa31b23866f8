// Package fence keeps a container from running in two places.
//
// A fenced container runs on a lease that the primary renews. Its agent's [Guard] kills it
// when the lease runs out, and the primary's [Leases] allow a replacement only after that.
//
// No clocks are compared. A grant counts from a reading of the agent's own clock, which the
// primary had received before it proved that it still was the primary. So a grant that is
// late in coming gives no more time, and none outlasts its giver's term by more than Lease.
//
// Silence proves a kill only if an agent was there to make it. So the primary records which
// containers are unguarded: those of an agent that says so, or that is gone while its host answers.
package fence

import "time"

const (
	// Lease outlasts an election, and the restart of a manager or an agent.
	Lease = 10 * time.Second
	// margin is for the agent to notice, and for the engine to kill.
	margin = 3 * time.Second
)

// Reading is a moment on an agent's monotonic clock.
type Reading struct {
	Boot   string        `json:"boot"` // differs with each start of the agent
	Uptime time.Duration `json:"uptime"`
}

// Grant lets containers run until Lease after a reading.
type Grant struct {
	From       Reading  `json:"from"`
	Containers []string `json:"containers"`
	// Noted has the containers from earlier receipts that need not be reported again.
	Noted []string `json:"noted,omitempty"`
}

// Receipt is an agent's answer to a grant.
type Receipt struct {
	Now Reading `json:"now"`
	// Stopped has the containers that the agent has killed.
	Stopped []string `json:"stopped,omitempty"`
	// Unguarded has the granted containers that the agent may be unable to kill when their leases end.
	Unguarded []string `json:"unguarded,omitempty"`
	// HostStays is unset if the host shuts down, which ends every container. Agents of the first
	// release cannot tell and never set it, so that their hosts' shutdowns still fail over.
	HostStays bool `json:"hostStays,omitempty"`
}
