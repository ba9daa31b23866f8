package cli

import (
	"context"
	"errors"
	"net/http"
	"os"
	"time"

	"github.com/shoal-cluster/shoal/discovery"
	"github.com/shoal-cluster/shoal/internal/agent"
	"github.com/shoal-cluster/shoal/internal/manager/peers"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/store/identity"
)

// handoverTimeout bounds how long a primary that is told to stop looks for a successor.
const handoverTimeout = 2 * time.Second

// invitation is what `shoal token --manager` printed. The zero value is none.
type invitation struct {
	authority *identity.Authority
	seeds     []string
}

func parseManagerURL(url string) (i invitation, err error) {
	text, seeds, err := discovery.ParseGossipURL(url)
	if err != nil {
		return i, err
	}
	if !identity.IsManagerToken(text) {
		return i, errors.New("this token is for `shoal join`, and cannot make a manager: to add one, give it what `shoal token --manager` prints; " +
			"to found or resume a cluster, run `shoal manage` with no argument and no SHOAL_DISCOVERY")
	}
	authority, err := identity.ParseManagerToken(text)
	return invitation{authority, seeds}, err
}

// gossipManager is a manager's part in a gossip cluster.
type gossipManager struct {
	*member
	agents *agent.Client
	link   *peers.Link
	host   *peers.Host // set by parts
}

// openGossip founds or resumes the gossip cluster in the data folder, or joins the one
// that the plan has an invitation to.
func (c *manageCommand) openGossip(home *home, plan managerPlan) (*gossipManager, error) {
	last, err := home.Address()
	if err != nil {
		return nil, dataDirError(err)
	}
	endpoint, err := c.address.resolve(last, plan.invitation.seeds, c.log)
	if err != nil {
		return nil, err
	}
	authority := plan.invitation.authority
	if authority == nil {
		authority, err = home.Found()
	} else {
		authority, err = home.Join(authority)
	}
	if err != nil {
		return nil, dataDirError(err)
	}
	member, err := openMember(memberConfig{
		home: home, token: authority.Token(), seeds: plan.invitation.seeds, endpoint: endpoint, offer: plan.offer, authority: authority,
		shutdownTimeout: c.shutdownTimeout, log: c.log,
	})
	if err != nil {
		return nil, err
	}
	if err := home.Remember(member.endpoint.Address); err != nil {
		member.abandon()
		return nil, dataDirError(err)
	}
	g := &gossipManager{member: member, agents: agent.NewClient(authority, home.key)}
	g.link = peers.NewLink(identity.KeyID(home.key), g.agents, g.managersInGossip)
	return g, nil
}

// abandon releases the ports of a manager that will not run. G may be nil.
func (g *gossipManager) abandon() {
	if g != nil {
		g.member.abandon()
	}
}

func (g *gossipManager) managersInGossip() map[string]string {
	addrs := map[string]string{}
	for _, entry := range g.gossip.Managers() {
		addrs[entry.ID] = entry.Addr
	}
	return addrs
}

func (g *gossipManager) peering() store.Peering {
	return store.Peering{Network: g.link.Network(), Join: g.home.Shared()}
}

// parts has the member answer other managers with api, and returns what it runs.
func (g *gossipManager) parts(shared *store.Store, api http.Handler) []part {
	g.host = &peers.Host{Link: g.link, Store: shared, Generation: g.authority.Generation(), API: api}
	g.agent.Host(g.host)
	g.neededForQuorum = func() bool { return len(shared.Managers()) <= 2 }
	hostname, _ := os.Hostname() // without one, it goes by its ID
	return append(g.member.parts(),
		func(ctx context.Context) error { return g.host.Belong(ctx, hostname, g.log) },
		func(ctx context.Context) error {
			if err := shared.Await(ctx, func() bool { return len(shared.Managers()) > 1 }); err != nil {
				return err
			}
			return dataDirError(g.home.Share())
		},
	)
}

// drain gives the requests of other managers the same time to finish as those of clients,
// from the end of ctx. It returns a function that waits for them.
func (g *gossipManager) drain(ctx context.Context, timeout time.Duration) (wait func()) {
	grace, end := context.WithCancel(context.WithoutCancel(ctx))
	context.AfterFunc(ctx, func() { time.AfterFunc(timeout, end) })
	return func() {
		if ctx.Err() != nil {
			g.host.Drain(grace)
		}
	}
}

// handOver is the part that a primary stops first.
func handOver(shared *store.Store) part {
	return func(ctx context.Context) error {
		<-ctx.Done()
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), handoverTimeout)
		defer cancel()
		_ = shared.StepDown(ctx) // or else the others hold an election
		return nil
	}
}
