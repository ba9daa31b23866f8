package manager

import (
	"context"
	"errors"

	"github.com/shoal-cluster/shoal/cluster"
	"github.com/shoal-cluster/shoal/discovery"
	"github.com/shoal-cluster/shoal/internal/manager/member"
	"github.com/shoal-cluster/shoal/internal/store/identity"
	"github.com/shoal-cluster/shoal/internal/wire/listen"
	"github.com/shoal-cluster/shoal/scheduler"
)

// Config describes a manager.
type Config struct {
	// Config has what a manager has in common with an agent.
	member.Config

	// Cluster says how to place containers and watch engines. Its Discovery is set for a list
	// or a file of engines, and nil for a gossip cluster. Run fills in the store, the files,
	// the log, the version and the means to reach agents and other managers.
	Cluster cluster.Config
	// Invitation is set to join the gossip cluster of other managers. Without one, the manager
	// resumes the cluster in its data folder, or founds a new one.
	Invitation Invitation
	// JoinFile, if set, is the file in which the manager keeps the current join URL.
	JoinFile string

	// Hosts are the URLs at which to serve the Docker API. None means the data folder's socket.
	Hosts []string
	// HostPolicy says how the TCP ports among Hosts are secured.
	HostPolicy listen.Policy
	// ContextPort is the TCP port for the holders of contexts. Zero takes any free port.
	ContextPort uint16
	// MaxConnections is how many connections each client may have open.
	MaxConnections int
	// CORS has the API accept requests from any web page.
	CORS bool
	// Debug has the API serve profiles.
	Debug bool
	// MetricsAddr, if set, is the HOST:PORT at which anyone may read the metrics and probes.
	MetricsAddr string

	// Started is called once, when all the ports are open. Connections made from then on are
	// served. The join URL is empty for a list or a file.
	Started func(dockerHost, joinURL string)
	// WatchScheduler, if set, runs until ctx ends, and calls set to replace the scheduler.
	WatchScheduler func(ctx context.Context, set func(*scheduler.Scheduler))
}

// An Invitation lets a manager join other managers. The zero value is no invitation.
type Invitation struct {
	authority *identity.Authority
	seeds     []string
}

// ParseInvitation reads the URL that `shoal token --manager` prints.
func ParseInvitation(url string) (Invitation, error) {
	text, seeds, err := discovery.ParseGossipURL(url)
	if err != nil {
		return Invitation{}, err
	}
	if !identity.IsManagerToken(text) {
		return Invitation{}, errors.New("this token is for `shoal join`, and cannot make a manager: " +
			"to add one, give it what `shoal token --manager` prints; " +
			"to found or resume a cluster, run `shoal manage` with no argument and no SHOAL_DISCOVERY")
	}
	authority, err := identity.ParseManagerToken(text)
	return Invitation{authority, seeds}, err
}
