package cli

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/shoal-cluster/shoal/discovery"
	"github.com/shoal-cluster/shoal/internal/agent"
	"github.com/shoal-cluster/shoal/internal/store/identity"
)

// twinCheckInterval is how often a member asks gossip whether another has its ID.
const twinCheckInterval = 500 * time.Millisecond

type memberConfig struct {
	home     *home
	token    identity.Token
	seeds    []string
	endpoint endpoint
	offer    offer
	// authority is nil on an agent.
	authority *identity.Authority
	// shutdownTimeout is how long calls to the engine may take to finish.
	shutdownTimeout time.Duration
	log             logrus.FieldLogger
}

// member is what agents and managers of a gossip cluster both run: gossip, and the TLS port.
type member struct {
	memberConfig
	listener net.Listener
	agent    *agent.Server
	gossip   *discovery.Gossip
	// neededForQuorum, if set, reports whether the managers can have no quorum without this member.
	neededForQuorum func() bool
}

// openMember binds the member's ports, which running its parts or abandon releases.
// The member's endpoint then has the ports that it got.
func openMember(config memberConfig) (m *member, err error) {
	m = &member{memberConfig: config}
	m.offer.addLink(m.endpoint.IP)
	cluster := m.token.CA
	if m.authority != nil { // whose token changes with the secrets
		cluster = m.authority.Cluster()
	}
	m.agent, err = agent.NewServer(agent.Config{
		Key:        m.home.key,
		Token:      m.token,
		Engine:     m.offer.engine,
		Labels:     m.offer.labels,
		Version:    version,
		Log:        m.log,
		FenceFile:  m.home.Fenced(),
		MemoryFile: m.home.Memory(),
	})
	if err != nil {
		return nil, err
	}

	at := &m.endpoint
	m.listener, err = net.ListenTCP("tcp", net.TCPAddrFromAddrPort(netip.AddrPortFrom(at.bind, at.TLSPort)))
	if err != nil {
		return nil, fmt.Errorf("--tls-port, --bind: %w", err)
	}
	at.TLSPort = m.listener.Addr().(*net.TCPAddr).AddrPort().Port()

	m.gossip, err = discovery.NewGossip(discovery.GossipConfig{
		Secret:    m.token.GossipKey[:],
		Key:       m.home.key,
		Advertise: at.IP,
		Bind:      at.bind,
		Port:      int(at.GossipPort),
		TLSPort:   int(at.TLSPort),
		Manager:   m.authority != nil,
		Engine:    m.offer.engine != nil,
		Seeds:     m.seeds,
		PeersFile: m.home.Peers(cluster),
		Log:       m.log,
	})
	if err != nil {
		_ = m.listener.Close()
		return nil, fmt.Errorf("--gossip-port, --bind: %w", err)
	}
	at.GossipPort = netip.MustParseAddrPort(m.gossip.Addr()).Port()

	m.log.WithFields(logrus.Fields{"id": identity.KeyID(m.home.key), "gossip": at.Gossip(), "tls": at.TLS()}).
		Info("Listening for members")
	return m, nil
}

func (m *member) abandon() {
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	_ = m.gossip.Run(ended)
	_ = m.listener.Close()
}

// parts are in an order that has the member finish its calls, and then leave gossip, before its port closes.
func (m *member) parts() []part {
	parts := []part{m.serveTLS, m.gossip.Run, m.refuseToBeTwin}
	if m.offer.engine != nil {
		parts = append(parts, m.offerEngine, m.followGPUs, m.agent.Guard, m.leaveLeases, m.finishCalls)
	}
	return parts
}

func (m *member) serveTLS(ctx context.Context) error {
	return m.agent.Serve(ctx, m.listener)
}

// leaveLeases does not wait where nothing can be replaced until this member is back.
func (m *member) leaveLeases(ctx context.Context) error {
	<-ctx.Done()
	if m.neededForQuorum == nil || !m.neededForQuorum() {
		m.agent.LeaveLeases()
	}
	return nil
}

func (m *member) finishCalls(ctx context.Context) error {
	<-ctx.Done()
	grace, end := context.WithTimeout(context.WithoutCancel(ctx), m.shutdownTimeout)
	defer end()
	m.log.Debug("Finishing the calls to the engine")
	m.agent.Drain(grace)
	return nil
}

func (m *member) offerEngine(ctx context.Context) error {
	m.log.Infof("Offering the engine at %s", m.offer.engine)
	m.agent.AwaitManager(ctx, m.gossip.HasManager, m.endpoint.TLS())
	return nil
}

// refuseToBeTwin fails if a member that started earlier holds this one's key.
// Clocks can make an original look the younger, so a node in use never yields.
func (m *member) refuseToBeTwin(ctx context.Context) error {
	ticker := time.NewTicker(twinCheckInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
		for _, twin := range m.gossip.Twins() {
			if !m.agent.WasUsed() && m.agent.HasTwinAt(ctx, twin.Addr) {
				return fmt.Errorf("the node at %s has this node's key, so %s is a copy of its data folder, as on a cloned machine: "+
					"delete the copy or name an empty --data-dir, and start again", twin.Addr, m.home.Path())
			}
		}
	}
}
