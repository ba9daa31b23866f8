package discovery

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/shoal-cluster/shoal/internal/wire/fanout"
	"github.com/shoal-cluster/shoal/internal/wire/limit"
)

const (
	probeTimeout = 2 * time.Second
	probesAtOnce = 64
	udpTries     = 3
)

// Diagnosis is what one member finds when it tests its gossip. It may gain fields.
type Diagnosis struct {
	// Join says why no seed lets this member in. It is nil for one that has found a manager.
	Join error
	// Refused says why a member was recently refused, for example for its protocol version. It is empty if none was.
	Refused string
	// Full is set if that member was kept out by the bound on members.
	Full bool
	// Probes has, for a manager, the other members, and for an agent the managers.
	Probes []Probe
}

// Probe is the result of testing one member's gossip port. It may gain fields.
type Probe struct {
	Entry
	Gossip netip.AddrPort
	// Departed is set for a member that has left gossip within the last minutes.
	Departed bool
	// Twin is set if a live member that started earlier has the same key.
	Twin bool
	// TCP and UDP are nil if the port answered.
	TCP, UDP error
}

// Diagnose tests the network between this member and others. It takes a few seconds if some do not answer.
func (g *Gossip) Diagnose(ctx context.Context) Diagnosis {
	var d Diagnosis
	if err := g.alerts.lastRefusal(); err != nil {
		d.Refused, d.Full = err.Error(), errors.Is(err, limit.ErrMembers)
	}
	if !g.HasManager() || g.roster.size() == 1 {
		d.Join = g.trySeeds(ctx)
	}
	live, departed := g.roster.liveAndDeparted()
	members := slices.DeleteFunc(slices.Concat(live, departed), func(m member) bool {
		return m == g.self || !g.self.Manager && !m.Manager
	})
	d.Probes, _ = fanout.Map(members, probesAtOnce, func(m member) (Probe, error) {
		twin := slices.ContainsFunc(g.roster.withID(m.id), func(other member) bool {
			return other.addr != m.addr && byStart(other, m) < 0
		})
		return Probe{
			Entry: m.entry(), Gossip: m.addr, Departed: slices.Contains(departed, m), Twin: twin,
			TCP: probeTCP(ctx, m.addr), UDP: g.probeUDP(m),
		}, nil
	})
	return d
}

func (g *Gossip) trySeeds(ctx context.Context) error {
	var errs []error
	for _, seed := range g.joiner.seeds {
		err := exchangeWithSeed(ctx, g.list, seed)
		if err == nil {
			return nil
		}
		errs = append(errs, fmt.Errorf("%s: %w", seed, err))
	}
	return errors.Join(errs...)
}

func probeTCP(ctx context.Context, addr netip.AddrPort) error {
	conn, err := dial(ctx, addr.String(), probeTimeout)
	if err != nil {
		return err
	}
	return conn.Close()
}

func (g *Gossip) probeUDP(m member) (err error) {
	for range udpTries {
		if _, err = g.list.Ping(m.name(), net.UDPAddrFromAddrPort(m.addr)); err == nil {
			break
		}
	}
	return err
}
