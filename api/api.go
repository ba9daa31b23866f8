// Package api serves a cluster as the Docker Engine API.
//
// It answers as one engine would. Where a cluster cannot, it refuses with a
// message that names the cause and the way out.
//
// Every request takes the same way through the package:
//
//  1. api.go identifies the caller and finds the request's row in the table of routes.
//  2. routes.go is that table. Each row has a method, a path, a handler and a policy.
//  3. policy.go applies the policy: it checks the caller's role, and then either forwards the
//     request to the primary manager or calls the handler.
//  4. The handler, in the file of its resource such as containers.go, calls the cluster or an engine.
//
// The package is for the shoal command alone, because only that can build a cluster. Its routes are
// promised to users, but its Go names may change in any release.
package api

import (
	"context"
	"net"
	"net/http"
	"net/netip"
	"runtime"
	"slices"
	"strings"

	"github.com/gorilla/mux"
	"github.com/sirupsen/logrus"

	"github.com/shoal-cluster/shoal/cluster"
	"github.com/shoal-cluster/shoal/internal/manager/access"
	"github.com/shoal-cluster/shoal/internal/manager/peers"
	"github.com/shoal-cluster/shoal/internal/observe/metrics"
	"github.com/shoal-cluster/shoal/internal/resource/gateway"
	"github.com/shoal-cluster/shoal/internal/view/execs"
)

// Options configure the API.
type Options struct {
	// Version is Shoal's own.
	Version string
	// CORS lets web pages of any origin call the API.
	CORS bool
	// Debug serves Go's profiles of this manager under /debug/pprof/.
	Debug bool
	// Peers reaches the other managers. It is nil in a cluster that can have none.
	Peers *peers.Link
	// Gate issues and revokes contexts.
	Gate *access.Gate
	// ExecDir is the folder that lists the execs whose output is open, so that the list survives a restart.
	ExecDir string
	// StreamsEnd, if set, ends when the responses that have no end of their own, such as events, must be cut off.
	StreamsEnd context.Context
	Log        logrus.FieldLogger
}

// server finds each request's route, and applies the route's policy.
type server struct {
	Options
	cluster *cluster.Cluster
	router  *mux.Router
	routes  map[*mux.Route]*route

	versions   *cluster.APIVersions
	leadership election
	forwarder  forwarder
	absence    absenceChecker
	metrics    *metrics.Metrics
	outputs    *execs.Outputs
}

// NewHandler returns the API of c. Its server must speak HTTP/1.1, which attach
// and exec need, and must set no read or write timeout, which would cut streams.
// A caller is root on every node unless [access.WithCaller] says otherwise, so the
// listener must authenticate.
func NewHandler(c *cluster.Cluster, options Options) http.Handler {
	s := &server{
		Options: options,
		cluster: c,
		// The router is not http.ServeMux, whose wildcards match a slash only at the end of a path.
		router:     mux.NewRouter(),
		routes:     map[*mux.Route]*route{},
		versions:   c.NewAPIVersions(),
		leadership: c.Leadership,
		forwarder: forwarder{
			peers: options.Peers, awaitDeposed: c.Leadership.AwaitDeposed, followChange: c.Lifecycle.FollowChange,
			locate: c.Locate,
		},
		absence: absenceChecker{
			confirm: c.Leadership.ConfirmAbsence, lookForContainer: c.AskEngines,
			images: c.Images, networks: c.Networks, volumes: c.Volumes,
		},
		metrics: c.Metrics,
		outputs: execs.OpenOutputs(options.ExecDir),
	}
	for _, row := range routeTable(c, options) {
		s.routes[s.router.Methods(strings.Fields(row.method)...).Path(row.path)] = &row
	}
	return s
}

// ServeHTTP is where every request enters, from whichever listener.
func (s *server) ServeHTTP(w http.ResponseWriter, original *http.Request) {
	header := w.Header()
	header.Set("Docker-Experimental", "false")
	header.Set("Ostype", "linux")
	header.Set("Server", "Shoal/"+s.Version+" ("+runtime.GOOS+")")

	copied := *original // Its URL and body will be replaced, and net/http still needs the original's.
	r := &request{Request: &copied, caller: s.identify(original), params: original.URL.Query(), route: &notFound}
	if err := checkOrigin(w, r, s.CORS); err != nil {
		s.writeError(w, r, err)
		return
	}
	if err := s.takeVersion(w, r); err != nil {
		s.writeError(w, r, err)
		return
	}
	var match mux.RouteMatch
	if s.router.Match(r.Request, &match) {
		r.route, r.vars = s.routes[match.Route], match.Vars
	}
	s.serve(w, r)
}

// identify returns the request's caller. The listener knows who that is, and the addresses tell on which machine.
func (s *server) identify(r *http.Request) access.Caller {
	caller := access.CallerOf(r)
	if caller.Listener == access.PeerPort || caller.Listener == access.ContainerSocket {
		return caller // The connection is another manager's or an agent's, and says nothing of the client.
	}
	caller.Machine = s.leadership.ManagerID()
	switch local := r.Context().Value(http.LocalAddrContextKey).(type) {
	case *net.UnixAddr:
		caller.Socket = local.Name
	case *net.TCPAddr:
		from, _ := netip.ParseAddrPort(r.RemoteAddr)
		caller.From, caller.To = from.Addr().Unmap(), local.AddrPort().Addr().Unmap()
		if !caller.From.IsLoopback() && caller.From != caller.To {
			caller.Machine = gateway.RemoteClient
		}
	}
	caller.Manager = s.leadership.ManagerID()
	return caller
}

// Routes lists the routes that are served, for the test that holds later releases to them.
func (s *server) Routes() (names []string) {
	for _, row := range s.routes {
		if !row.has(unserved) {
			names = append(names, row.method+" "+row.pattern())
		}
	}
	slices.Sort(names)
	return names
}
