package fence

import (
	"context"
	"os/exec"
	"strings"
	"time"

	"github.com/shoal-cluster/shoal/internal/wire/pace"
)

// Leave readies the agent's exit. It returns once each container has been killed, or the primary
// knows that it is unguarded. Without that, an agent that exits just as its host is cut off would
// be trusted to kill. Run and Accept must go on meanwhile, which takes a lease at most.
func (g *Guard) Leave() {
	if g.hasSettled(time.Now()) {
		return
	}
	withHost := g.hostStops()
	g.mu.Lock()
	g.leaving, g.withHost = true, withHost
	g.mu.Unlock()
	began := time.Now()
	pace.Until(context.Background(), guardInterval, func() bool { return g.hasSettled(began) })
}

// hasSettled reports whether every container is stopped, is past saving, or has a lease that
// counts from a receipt which was given after a certain moment.
func (g *Guard) hasSettled(moment time.Time) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, c := range g.charges {
		if !c.idle && time.Since(c.expires) < margin && !c.expires.After(moment.Add(Lease)) {
			return false
		}
	}
	return true
}

// systemStops reports whether systemd is shutting the host down.
func systemStops() bool {
	ctx, cancel := context.WithTimeout(context.Background(), margin)
	defer cancel()
	state, _ := exec.CommandContext(ctx, "systemctl", "is-system-running").Output() // it fails for every state but one
	return strings.TrimSpace(string(state)) == "stopping"
}
