package manager

import (
	"context"
	"net/http"
	"os"
	"time"

	"github.com/shoal-cluster/shoal/internal/agent"
	"github.com/shoal-cluster/shoal/internal/manager/member"
	"github.com/shoal-cluster/shoal/internal/manager/peers"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/store/identity"
)

// gossipManager is the side of a manager that exists only in a gossip cluster: it is a member
// like any agent, and also talks to the agents and the other managers.
type gossipManager struct {
	*member.Member
	joinFile string
	agents   *agent.Client
	link     *peers.Link
	host     *peers.Host // parts sets its Store and API
}

// openGossip joins the cluster of the invitation or, without one, resumes or founds the cluster
// in the data folder. It opens the member's ports, which Close releases.
func openGossip(config Config) (*gossipManager, error) {
	home, seeds := config.Home, config.Invitation.seeds
	last, err := home.Address()
	if err != nil {
		return nil, member.DataDirError(err)
	}
	address, err := config.Network.Resolve(last, seeds, config.Log)
	if err != nil {
		return nil, err
	}
	var authority *identity.Authority
	if invited := config.Invitation.authority; invited != nil {
		authority, err = home.Join(invited)
	} else {
		authority, err = home.Found()
	}
	if err != nil {
		return nil, member.DataDirError(err)
	}
	cluster := member.Cluster{Token: authority.Token(), Seeds: seeds, Authority: authority}
	self, err := member.Open(config.Config, cluster, address)
	if err != nil {
		return nil, err
	}
	if err := home.Remember(self.Address); err != nil {
		self.Close()
		return nil, member.DataDirError(err)
	}
	g := &gossipManager{Member: self, joinFile: config.JoinFile, agents: agent.NewClient(authority, home.Key)}
	g.Agent.SetManager(g.agents)
	g.link = peers.NewLink(home.ID(), g.agents, g.managerAddrs)
	g.host = &peers.Host{Link: g.link, Generation: authority.Generation()}
	return g, nil
}

// managerAddrs returns the address of each manager that gossip knows, by ID.
func (g *gossipManager) managerAddrs() map[string]string {
	addrs := map[string]string{}
	for _, entry := range g.Gossip.Managers() {
		addrs[entry.ID] = entry.Addr
	}
	return addrs
}

// parts returns the member's parts, followed by those that only a manager runs. The requests
// that other managers pass on go to api. Rotation names the token that is already published.
func (g *gossipManager) parts(shared *store.Store, api http.Handler, rotation string) []member.Part {
	g.host.Store, g.host.API = shared, api
	g.Agent.SetPeers(g.host)
	g.NeededForQuorum = func() bool { return len(shared.Managers.All()) <= 2 }
	hostname, _ := os.Hostname() // a manager without a name is shown by its ID
	return append(g.Member.Parts(),
		func(ctx context.Context) error { return g.host.KeepMembership(ctx, hostname, g.Log) },
		func(ctx context.Context) error { return g.markShared(ctx, shared) },
		func(ctx context.Context) error { return g.followRotations(ctx, shared, rotation) },
	)
}

// markShared notes in the data folder when the cluster has gained a second manager. If this
// manager later loses its store, it then joins the others instead of founding a new one.
func (g *gossipManager) markShared(ctx context.Context, shared *store.Store) error {
	if err := shared.Raft.Await(ctx, func() bool { return len(shared.Managers.All()) > 1 }); err != nil {
		return err
	}
	return member.DataDirError(g.Home.Share())
}

// drain returns a function that waits for the requests that other managers have passed on. They
// get the shutdown timeout, counted from the end of ctx, as the requests of clients do.
func (g *gossipManager) drain(ctx context.Context) (wait func()) {
	grace, end := context.WithCancel(context.WithoutCancel(ctx))
	context.AfterFunc(ctx, func() { time.AfterFunc(g.ShutdownTimeout, end) })
	return func() {
		if ctx.Err() != nil {
			g.host.Drain(grace)
		}
	}
}
