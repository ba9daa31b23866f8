package discovery

import (
	"context"
	"errors"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/memberlist"
)

const (
	// maxAttempts bounds the exchanges that a member has under way.
	maxAttempts = 16

	// agentsWhenAlone is how many lost agents a member that knows no live one tries at once.
	agentsWhenAlone = 3
)

// joiner keeps a member in its cluster. Left to itself, memberlist joins once,
// and half a minute into a partition forgets the other side for good.
type joiner struct {
	seeds   []string
	pace    time.Duration
	roster  *roster
	alerts  *alerts
	resyncs chan netip.AddrPort // capacity 1

	attempts sync.WaitGroup
	mu       sync.Mutex      // guards underWay
	underWay map[string]bool // by target
}

// run returns once ctx and the attempts under way have ended. Shutting list down cuts the attempts short.
func (j *joiner) run(ctx context.Context, list *memberlist.Memberlist) {
	defer j.attempts.Wait()
	timer := time.NewTimer(0)
	defer timer.Stop()

	managers, agents := newAllowance(), newAllowance()
	for round := 0; ; {
		select {
		case <-ctx.Done():
			return
		case addr := <-j.resyncs:
			j.start(addr.String(), func() { reconcile(list, addr) })
		case <-timer.C:
			timer.Reset(j.pace/2 + rand.N(j.pace))
			round++
			lost := j.roster.lostPeers()
			now := situation{round: round, live: j.roster.size(), lost: len(lost), hasManager: j.roster.hasManager()}
			lostManagers, lostAgents := splitByRole(lost)

			var targets []string
			if round == 1 || managers.due(now.managerRate()) {
				targets = slices.Concat(j.seeds, pick(lostManagers, maxAttempts/2))
			}
			if now.live <= 1 {
				targets = append(targets, pick(lostAgents, agentsWhenAlone)...)
			} else if agents.due(now.agentRate()) {
				targets = append(targets, pick(lostAgents, 1)...)
			}
			// In a new order each time, so that silent targets cannot starve the rest.
			rand.Shuffle(len(targets), func(a, b int) { targets[a], targets[b] = targets[b], targets[a] })
			for _, target := range targets {
				j.start(target, func() { j.join(ctx, list, target) })
			}
		}
	}
}

// pick returns the addresses of up to n peers, at random.
func pick(peers []peer, n int) []string {
	var addrs []string
	for _, i := range rand.Perm(len(peers))[:min(n, len(peers))] {
		addrs = append(addrs, peers[i].Addr.String())
	}
	return addrs
}

// start runs attempt in the background, unless its target is being tried
// already or too many are.
func (j *joiner) start(target string, attempt func()) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.underWay[target] || len(j.underWay) >= maxAttempts {
		return
	}
	j.underWay[target] = true
	j.attempts.Go(func() {
		attempt()
		j.mu.Lock()
		defer j.mu.Unlock()
		delete(j.underWay, target)
	})
}

// join exchanges lists with each address of target at which no live member is known. A cluster that is whole
// therefore puts no load on its seeds.
func (j *joiner) join(ctx context.Context, list *memberlist.Memberlist, target string) {
	addrs, err := resolve(ctx, target)
	reached := false
	for _, addr := range addrs {
		if j.roster.has(func(m member) bool { return m.addr == addr }) {
			reached = true
		} else if err = exchange(list, addr); err == nil {
			reached = true
		}
	}
	inCluster := j.roster.hasManager() && j.roster.size() > 1
	if !reached && !inCluster && ctx.Err() == nil && slices.Contains(j.seeds, target) {
		j.alerts.joinFailed(target, err)
	}
}

// reconcile exchanges lists twice: the first tells each side what the other
// wrongly believes of it, and the second carries the corrections. A failure
// can be ignored, because the next probe triggers another attempt.
func reconcile(list *memberlist.Memberlist, addr netip.AddrPort) {
	if exchange(list, addr) == nil {
		_ = exchange(list, addr)
	}
}

// resync asks for an exchange with a live member. It does not block.
func (j *joiner) resync(addr netip.AddrPort) {
	select {
	case j.resyncs <- addr:
	default:
	}
}

// exchangeWithSeed tries the addresses of a seed until one exchange succeeds.
func exchangeWithSeed(ctx context.Context, list *memberlist.Memberlist, seed string) error {
	addrs, err := resolve(ctx, seed)
	for _, addr := range addrs {
		if err = exchange(list, addr); err == nil {
			break
		}
	}
	return err
}

// exchange swaps the whole list of members with the member at addr, over TCP.
func exchange(list *memberlist.Memberlist, addr netip.AddrPort) error {
	_, err := list.Join([]string{addr.String()})
	if err == nil {
		return nil
	}
	// Join does not wrap the cause, but flattens it into the text of a bulleted list, here with one item.
	_, cause, _ := strings.Cut(err.Error(), addr.String()+": ")
	switch cause = strings.TrimSpace(cause); cause {
	case "":
		return err
	case ErrWrongKey.Error(): // from our own transport
		return ErrWrongKey
	}
	return errors.New(cause)
}
