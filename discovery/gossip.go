package discovery

import (
	"context"
	"crypto/rand"
	"fmt"
	"hash/maphash"
	"log"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/memberlist"

	"github.com/shoal-cluster/shoal/internal/wire/pace"
)

// Gossip is a member of a cluster, and a [Source] of the members that have an
// engine. Members may start in any order, and find each other again after a
// restart, a move or a partition of any length. Each signs what it says of
// itself, so knowing the secret is not enough to speak as another.
//
// Its methods are safe for concurrent use.
type Gossip struct {
	self   member
	pace   time.Duration
	list   *memberlist.Memberlist
	roster *roster
	joiner *joiner
	alerts *alerts
	peers  *peersFile
}

// NewGossip binds the gossip port and starts to answer on it. Only
// [Gossip.Run] releases the port, so call that even to give up, with a context
// that has ended.
func NewGossip(config GossipConfig) (*Gossip, error) {
	return newGossip(config, listen)
}

func newGossip(config GossipConfig, listen listenFunc) (*Gossip, error) {
	config, err := config.resolved()
	if err != nil {
		return nil, err
	}
	peers := &peersFile{path: config.PeersFile, seed: maphash.MakeSeed()}
	remembered, err := peers.load()
	if err != nil {
		config.Log.WithError(err).Warnf("Starting without the peers remembered in %s", peers.path)
	}
	g := &Gossip{pace: config.Pace, roster: newRoster(remembered), alerts: newAlerts(config.Log), peers: peers}
	g.joiner = &joiner{
		seeds: config.Seeds, pace: g.pace, roster: g.roster, alerts: g.alerts,
		resyncs: make(chan netip.AddrPort, 1), underWay: map[string]bool{},
	}

	network, err := listen(config.Bind, config.Port)
	if err != nil {
		return nil, err
	}
	format := newWire([secretSize]byte(config.Secret))
	transport := newTransport(context.Background(), network, format, g.alerts, hooks{g}.onlyTCPAnswered)
	own := card{
		Version: ProtocolVersion, Manager: config.Manager, Engine: config.Engine,
		TLSPort: uint16(config.TLSPort), Started: time.Now().UnixNano(),
	}
	rand.Read(own.Boot[:])
	g.self = newMember(own, config.Key, netip.AddrPortFrom(config.Advertise, uint16(network.port)))
	if g.list, err = memberlist.Create(g.memberlistConfig(config.Secret, transport)); err != nil {
		_ = transport.Shutdown() // the first error says more
		return nil, fmt.Errorf("start gossip: %w", err)
	}
	transport.open()
	return g, nil
}

// memberlistConfig scales memberlist's timings by the pace. A pace of one second gives its LAN preset.
func (g *Gossip) memberlistConfig(secret []byte, transport memberlist.Transport) *memberlist.Config {
	c := baseConfig(secret)
	c.Name = g.self.name()
	c.Transport = transport
	c.AdvertiseAddr, c.AdvertisePort = g.self.addr.Addr().String(), int(g.self.addr.Port())

	c.ProbeInterval = g.pace
	c.ProbeTimeout = g.pace / 2
	c.GossipInterval = g.pace / 5
	c.PushPullInterval = 30 * g.pace
	c.GossipToTheDeadTime = 30 * g.pace

	h := hooks{g}
	c.Delegate, c.Events = pacedLists{fixedMeta(g.self.meta), g.roster, newListBudget()}, g.roster
	c.Alive, c.Ping, c.Logger = h, h, log.New(g.alerts, "", 0)
	return c
}

// Run joins the cluster and stays in it until ctx ends. Then it says goodbye,
// releases the port and returns nil. A seed that cannot be reached is logged
// and tried again. Call Run once.
func (g *Gossip) Run(ctx context.Context) error {
	var running sync.WaitGroup
	running.Go(func() { g.joiner.run(ctx, g.list) })
	running.Go(func() { g.catchUp(ctx) })
	running.Go(func() { g.follow(ctx, g.pace, g.savePeers) })
	<-ctx.Done()

	g.roster.frozen.Store(true)
	_ = g.list.Leave(2 * g.pace) // those who miss the goodbye will notice the silence
	err := g.list.Shutdown()
	running.Wait()
	g.savePeers()
	g.alerts.close()
	return err
}

func (g *Gossip) savePeers() {
	if err := g.peers.save(g.roster, g.self.id); err != nil {
		g.alerts.warn(peersUnsaved, "Cannot remember the peers, so a restart will need a seed: %v", err)
	}
}

// Watch reports the live members that have an engine, this one included,
// ordered by ID. Until it has joined, a member knows only itself: one that is
// absent may be merely unheard of. Of live members that share an ID, Watch
// keeps to the one it reported for as long as that lives, and otherwise takes
// the one that started first.
func (g *Gossip) Watch(ctx context.Context, update func([]Entry)) error {
	report := onlyChanges(update)
	var reported incumbents
	g.follow(ctx, g.pace/20, func() {
		var entries []Entry
		entries, reported = g.roster.engines(reported)
		report(entries)
	})
	return nil
}

// follow calls look now and after each change to the roster, until ctx ends.
// It waits for fold after a change, and longer in a large cluster, so that a burst of changes shares one call.
func (g *Gossip) follow(ctx context.Context, fold time.Duration, look func()) {
	for {
		changed := g.roster.changes.Next()
		look()
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
		if !pace.Pause(ctx, scaledFold(fold, g.roster.size())) {
			return
		}
	}
}

// Addr returns the host:port at which other members reach this one's gossip.
func (g *Gossip) Addr() string { return g.self.addr.String() }

// HasManager reports whether a live member, perhaps this one, says that it is a manager.
func (g *Gossip) HasManager() bool { return g.roster.hasManager() }

// Managers returns the live members that say they are managers, ordered by ID. Of those
// that share an ID it takes the last to start, since the others are probably earlier runs of it.
func (g *Gossip) Managers() []Entry { return g.roster.managers() }

// Twins returns the other live members that have this one's ID and started
// before it. A twin runs on a copy of this member's key, or is an earlier run
// of this member at an old address that has not been found dead yet. Only a call to it can tell which.
func (g *Gossip) Twins() []Entry {
	var twins []Entry
	for _, m := range slices.SortedFunc(slices.Values(g.roster.withID(g.self.id)), byStart) {
		if byStart(m, g.self) < 0 {
			twins = append(twins, m.entry())
		}
	}
	return twins
}
