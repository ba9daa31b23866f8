// Package limit bounds what a client can ask for at once, so that a slip in a script gets
// a clear refusal and does not take the manager's memory or time. Each bound is well above
// real use. docs/limits.md promises them, so they may rise and never fall.
package limit

import (
	"fmt"

	"github.com/shoal-cluster/shoal/internal/wire/fault"
)

// Of a JSON body.
const (
	BodyBytes = 16 << 20 // Linux itself refuses a few megabytes of arguments and environment
	Depth     = 100
	Members   = 1 << 17 // of one array or object: every TCP and UDP port
	Values    = 1 << 20
)

// Of a container.
const (
	Labels          = 1000
	Expressions     = 100
	ExpressionBytes = 64 << 10 // a whitelist of 3,000 nodes
	SpreadKeys      = 16
	Mounts          = 1000
	Networks        = 256
	Dependencies    = 256
	Devices         = 256
	// SharedPorts bounds the bindings that must be compared with each other: those with a
	// range of host ports, and those of one host port.
	SharedPorts = 256
)

// StoredBytes bounds a request that every manager keeps: that of a volume, of a network, of a
// node's settings, or of a reschedulable container.
const StoredBytes = 1 << 20

// Of the rest.
const (
	NameBytes   = 4096
	Subnets     = 256
	SavedImages = 1000
)

// GossipMembers bounds the members that each member keeps track of, and the nodes that a
// gossip cluster admits.
const GossipMembers = 1 << 14

// ErrMembers marks a refusal for either of those bounds.
var ErrMembers = fmt.Errorf("%d members, which is the limit", GossipMembers)

// FilterValues bounds the filters of a list, a prune or a stream of events.
const FilterValues = 1000

// Check refuses more than most of something, which is named in the plural.
func Check(things string, count, most int) error {
	if count > most {
		return fault.Invalid("the request has %d %s, and the limit is %d", count, things, most)
	}
	return nil
}
