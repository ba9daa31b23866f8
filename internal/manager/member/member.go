// Package member runs one member of a gossip cluster. A member takes part in gossip, answers the
// managers on its TLS port, and may offer them its machine's engine.
//
// An agent process is a member and nothing more: see RunAgent. A manager of a gossip cluster is a
// member too, and runs the member's parts among its own.
package member

import (
	"context"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/shoal-cluster/shoal/discovery"
	"github.com/shoal-cluster/shoal/internal/agent"
	"github.com/shoal-cluster/shoal/internal/agent/holder"
	"github.com/shoal-cluster/shoal/internal/store/datadir"
	"github.com/shoal-cluster/shoal/internal/store/identity"
	"github.com/shoal-cluster/shoal/internal/wire/pace"
)

// cloneCheckInterval is how often a member asks gossip whether another member has its ID.
const cloneCheckInterval = 500 * time.Millisecond

// Config describes a member.
type Config struct {
	Home    *Home
	Network Network
	Offer   Offer
	// ShutdownTimeout is how long requests in flight may take to finish.
	ShutdownTimeout time.Duration
	// Version is Shoal's own.
	Version string
	Log     logrus.FieldLogger
	// Proc is as in [agent.Config].
	Proc fs.FS
	// HolderCommand is as in [holder.Attach].
	HolderCommand []string
}

// Cluster says which cluster a member belongs to.
type Cluster struct {
	Token identity.Token
	// Seeds are the gossip addresses of members to contact first.
	Seeds []string
	// Authority holds the cluster's secrets on a manager, and is nil on an agent.
	Authority *identity.Authority
}

// ParseJoinURL reads the URL that `shoal token` prints.
func ParseJoinURL(url string) (Cluster, error) {
	text, seeds, err := discovery.ParseGossipURL(url)
	if err != nil {
		return Cluster{}, err
	}
	token, err := identity.ParseToken(text)
	return Cluster{Token: token, Seeds: seeds}, err
}

// JoinURL returns the URL with which agents join the cluster of the given manager.
func JoinURL(token identity.Token, manager datadir.Address) string {
	return discovery.GossipURL(token.Encode(), []string{manager.Gossip().String()})
}

// RunAgent runs an agent until ctx ends or one of its parts fails.
func RunAgent(ctx context.Context, config Config, cluster Cluster) error {
	address, err := config.Network.Resolve(datadir.Address{}, cluster.Seeds, config.Log)
	if err != nil {
		return err
	}
	m, err := Open(config, cluster, address)
	if err != nil {
		return err
	}
	defer m.Close()
	checkups := ServeCheckups(m.Home, m.checkups(), m.Log)
	return RunParts(ctx, append([]Part{checkups}, m.Parts()...)...)
}

// Member is a member whose ports are open. It does its work while its Parts run.
type Member struct {
	Config
	// Address is where other members reach this one, with the ports that it really got.
	Address datadir.Address
	Agent   *agent.Server
	Gossip  *discovery.Gossip
	// NeededForQuorum, if set, reports whether the managers can have no quorum without this member.
	NeededForQuorum func() bool

	holder     *holder.Link
	listener   net.Listener
	gossipOnce sync.Once
}

// Open opens the ports of the address, which is what Network.Resolve returned.
func Open(config Config, cluster Cluster, address datadir.Address) (m *Member, err error) {
	m = &Member{Config: config, Address: address}
	m.Offer.labelMTU(address.IP)
	m.Offer.labelRoutes(m.Proc)
	held := holder.Attach(m.Home.Holder(), m.HolderCommand, m.Log)
	defer func() {
		if err != nil {
			held.Close()
		}
	}()
	m.holder = held
	m.Agent, err = agent.NewServer(agent.Config{
		Key:        m.Home.Key,
		Token:      cluster.Token,
		Engine:     m.Offer.Engine,
		Labels:     m.Offer.labels,
		Version:    m.Version,
		Log:        m.Log,
		FenceFile:  m.Home.Fenced(),
		StateFile:  m.Home.Memory(),
		LogsFolder: m.Home.Logs(),
		Proc:       m.Proc,

		SocketsFolder: m.Home.Sockets(),
		Holder:        held,
		Managers:      func() []discovery.Entry { return m.Gossip.Managers() }, // gossip is opened below
	})
	if err != nil {
		return nil, err
	}

	m.listener, err = net.ListenTCP("tcp", net.TCPAddrFromAddrPort(netip.AddrPortFrom(m.Network.Bind, address.TLSPort)))
	if err != nil {
		return nil, fmt.Errorf("--tls-port, --bind: %w", err)
	}
	m.Address.TLSPort = m.listener.Addr().(*net.TCPAddr).AddrPort().Port()

	clusterID := cluster.Token.CA
	if cluster.Authority != nil { // the CA in a manager's token changes when the secrets are replaced
		clusterID = cluster.Authority.Cluster()
	}
	m.Gossip, err = discovery.NewGossip(discovery.GossipConfig{
		Secret:    cluster.Token.GossipKey[:],
		Key:       m.Home.Key,
		Advertise: address.IP,
		Bind:      m.Network.Bind,
		Port:      int(address.GossipPort),
		TLSPort:   int(m.Address.TLSPort),
		Manager:   cluster.Authority != nil,
		Engine:    m.Offer.Engine != nil,
		Seeds:     cluster.Seeds,
		PeersFile: m.Home.Peers(clusterID),
		Log:       m.Log,
	})
	if err != nil {
		_ = m.listener.Close()
		return nil, fmt.Errorf("--gossip-port, --bind: %w", err)
	}
	m.Address.GossipPort = netip.MustParseAddrPort(m.Gossip.Addr()).Port()

	m.Log.WithFields(logrus.Fields{"id": m.Home.ID(), "gossip": m.Address.Gossip(), "tls": m.Address.TLS()}).
		Info("Listening for members")
	return m, nil
}

// Close releases the member's ports, whether or not its parts have run.
func (m *Member) Close() {
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	_ = m.runGossip(ended) // gossip releases its port only at the end of Run
	_ = m.listener.Close()
	m.holder.Close()
}

// Parts returns what the member runs. Since RunParts stops them in reverse order, the member
// finishes its calls to the engine, then leaves gossip, and closes its TLS port last.
func (m *Member) Parts() []Part {
	parts := []Part{m.serveTLS, m.runGossip, m.failIfCloned}
	if m.Offer.Engine != nil {
		parts = append(parts, m.offerEngine, m.followHost, m.Agent.SweepLogs, m.Agent.Guard, m.leaveLeases,
			m.Agent.KeepSockets, m.finishCalls)
	}
	return parts
}

func (m *Member) serveTLS(ctx context.Context) error {
	return m.Agent.Serve(ctx, m.listener)
}

func (m *Member) runGossip(ctx context.Context) (err error) {
	m.gossipOnce.Do(func() { err = m.Gossip.Run(ctx) })
	return err
}

// failIfCloned fails if a member that started earlier has this one's key. Wrong clocks can make
// the original look like the later one, so a member that a manager has used never fails here.
func (m *Member) failIfCloned(ctx context.Context) error {
	for pace.Pause(ctx, cloneCheckInterval) {
		for _, twin := range m.Gossip.Twins() {
			if !m.Agent.WasUsed() && m.Agent.HasCloneAt(ctx, twin.Addr) {
				return fmt.Errorf("the node at %s has this node's key, so %s is a copy of its data folder, "+
					"as on a cloned machine: delete the copy or name an empty --data-dir, and start again",
					twin.Addr, m.Home.Path())
			}
		}
	}
	return nil
}

func (m *Member) offerEngine(ctx context.Context) error {
	m.Log.Infof("Offering the engine at %s", m.Offer.Engine)
	m.Agent.AwaitManager(ctx, m.Gossip.HasManager, m.Address.TLS())
	return nil
}

func (m *Member) followHost(ctx context.Context) error {
	m.Offer.watch(ctx, m.Agent.SetLabels)
	return nil
}

// leaveLeases delays a stop until no fenced container can be left to run twice. It need not wait
// if the managers lose their quorum without this member, because they can then reschedule
// nothing until it is back.
func (m *Member) leaveLeases(ctx context.Context) error {
	<-ctx.Done()
	if m.NeededForQuorum == nil || !m.NeededForQuorum() {
		m.Agent.LeaveLeases()
	}
	return nil
}

// finishCalls gives the calls to the engine time to finish when the member stops.
func (m *Member) finishCalls(ctx context.Context) error {
	<-ctx.Done()
	grace, end := context.WithTimeout(context.WithoutCancel(ctx), m.ShutdownTimeout)
	defer end()
	m.Log.Debug("Finishing the calls to the engine")
	m.Agent.Drain(grace)
	return nil
}
