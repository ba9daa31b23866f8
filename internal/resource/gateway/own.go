package gateway

import (
	"context"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/pace"
)

// An engine on the manager's own machine opens its containers' ports there by itself. The gateway must not take
// those first, so it opens nothing until that engine has been read.

// ownEngineTimeout is how long the gateway waits for this machine's engine, which may start later than the manager.
const ownEngineTimeout = 30 * time.Second

// IsOwn reports whether an engine runs on this machine.
func (g *Gateway) IsOwn(e *view.Engine) bool {
	status := e.Status()
	ip := status.IP
	if !ip.IsValid() { // The engine has not been read, but its address may tell.
		listed, _ := netip.ParseAddrPort(strings.Replace(status.Addr, "localhost:", "127.0.0.1:", 1))
		ip = listed.Addr().Unmap()
	}
	// Any address at which the gateway listens counts, because forwarding to it would loop.
	return e.ID == g.ManagerID || slices.Contains(g.ownIPs, ip) || ip.IsLoopback() && g.Addr.IsUnspecified()
}

// Discovered says that the cluster's engines are known, though they may not have been read.
func (g *Gateway) Discovered() {
	unread := func(e *view.Engine) bool { return !e.Mirror.WasRead() && g.IsOwn(e) }
	if g != nil && !slices.ContainsFunc(g.Engines.All(), unread) {
		g.begin()
	}
}

// EngineChanged says that an engine has become healthy or unhealthy. It does no I/O.
func (g *Gateway) EngineChanged(e *view.Engine) {
	if g != nil && g.IsOwn(e) {
		g.Discovered()
	}
	g.Review()
}

// BeginAtLatest keeps an engine of this machine that stays down from closing the gateway for good.
func (g *Gateway) BeginAtLatest(ctx context.Context) {
	if g != nil && pace.Pause(ctx, ownEngineTimeout) {
		g.begin()
	}
}
