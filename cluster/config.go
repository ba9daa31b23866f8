package cluster

import (
	"crypto/tls"
	"crypto/x509"
	"net/http"
	"net/netip"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/shoal-cluster/shoal/discovery"
	"github.com/shoal-cluster/shoal/internal/agent"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/scheduler"
)

// Config describes a cluster.
type Config struct {
	Discovery discovery.Source
	Store     *store.Store
	Scheduler *scheduler.Scheduler
	// Agents reaches engines that joined by gossip. It is nil for a list or file.
	Agents *agent.Client
	// ManagerAddr returns where a manager is. It is nil for a list or file.
	ManagerAddr func(id string) string
	// Managers reaches the other managers. It is nil for a list or file.
	Managers http.RoundTripper
	// ViewDir is the folder for the last view of each node.
	ViewDir string
	// EndsFile is for the ends of reschedulable containers that no primary has recorded yet.
	EndsFile string
	// GatewayFile is where the gateway keeps what must outlast a restart.
	GatewayFile string
	// EngineTLS, if set, is used to reach engines that run no agent.
	EngineTLS *tls.Config
	// Certificates are those that the operator gave, by the flag that named each.
	Certificates map[string]*x509.Certificate

	// Overcommit is the fraction of a node's CPU and memory that may be
	// reserved beyond what it has.
	Overcommit float64
	// CreateRetries is how many other nodes are tried after an engine fails a create.
	CreateRetries int
	// RescheduleGrace is how long a node whose host answers may be unhealthy before its
	// containers are rescheduled.
	RescheduleGrace time.Duration
	// MaxWaiting is how many creates may wait for room at one time.
	MaxWaiting int
	// MaxMove is the most bytes that move between nodes unasked, for one request.
	MaxMove int64
	// FailureLimit is the number of failures in a row that makes a node
	// Unhealthy. Zero means 3.
	FailureLimit int
	// RefreshMin and RefreshMax bound the random pause between full listings of
	// an engine. Zero for both means 30 and 60 seconds, and longer beyond 150 engines.
	RefreshMin, RefreshMax time.Duration

	// Overlay makes networks span the nodes.
	Overlay bool
	// SubnetPool is the range from which bridge networks get their subnets. Zero means the default one.
	SubnetPool netip.Prefix
	// Gateway, unless it is zero, is where published ports answer on this machine.
	Gateway netip.Addr

	// GroupBy has the labels whose values keep containers together.
	GroupBy []string
	// PerNodePaths are the host paths at and below which each node has files of its own.
	PerNodePaths []string
	// Classic makes the cluster behave as Classic Swarm did, where the two differ.
	Classic bool

	// Version is Shoal's own.
	Version string
	Log     logrus.FieldLogger
}
