package cluster

import (
	"context"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/docker/go-connections/nat"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/resource/gateway"
	"github.com/shoal-cluster/shoal/internal/resource/locality"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/wire/label"
	"github.com/shoal-cluster/shoal/internal/wire/pace"
)

const (
	// viewLag is how long a replica waits to hear of a container that the primary has just made.
	viewLag = time.Second
	// ownEnginePatience is how long the gateway waits for this machine's engine, which at boot
	// may start later than the manager.
	ownEnginePatience = 30 * time.Second
)

// newGateway returns nil if there is to be none.
func newGateway(config Config) *gateway.Gateway {
	if !config.Gateway.IsValid() {
		return nil
	}
	ownIPs := append(gateway.LocalAddrs(), config.Gateway)
	isOwn := func(e *engine.Engine) bool {
		// To forward to an address at which the gateway listens would never end.
		ip := addressOf(e)
		return e.ID == config.Store.ID() || slices.Contains(ownIPs, ip) || ip.IsLoopback() && config.Gateway.IsUnspecified()
	}
	return gateway.New(gateway.Config{
		Addr: config.Gateway, ManagerID: config.Store.ID(), File: config.GatewayFile, Agents: config.Agents, IsOwn: isOwn, Log: config.Log,
	})
}

// addressOf returns an engine's IP address, if that is known or plain to see before it is read.
func addressOf(e *engine.Engine) netip.Addr {
	status := e.Status()
	if status.IP.IsValid() {
		return status.IP
	}
	listed, _ := netip.ParseAddrPort(strings.Replace(status.Addr, "localhost:", "127.0.0.1:", 1))
	return listed.Addr().Unmap()
}

// beginGateway lets the gateway open ports, unless an engine of this machine is yet to be read.
func (c *Cluster) beginGateway() {
	if c.gateway != nil && !slices.ContainsFunc(c.engines.All(), func(e *engine.Engine) bool {
		return !e.WasRead() && c.gateway.IsOwn(e)
	}) {
		c.gateway.Begin()
	}
}

// beginGatewayAtLast keeps an engine that stays down from closing the gateway for good.
func (c *Cluster) beginGatewayAtLast(ctx context.Context) {
	if c.gateway != nil && pace.Pause(ctx, ownEnginePatience) {
		c.gateway.Begin()
	}
}

// tellGateway is for when an engine's state has changed.
func (c *Cluster) tellGateway(e *engine.Engine) {
	if c.gateway != nil && c.gateway.IsOwn(e) {
		c.beginGateway()
	}
	c.gateway.Review()
}

func (c *Cluster) retryGateway(ctx context.Context) {
	c.gateway.Review()
	c.gateway.Save(ctx)
}

// ManagerID returns this manager's own ID.
func (c *Cluster) ManagerID() string { return c.config.Store.ID() }

// choosePorts gives a container host ports that no other has, on any node, and notes for
// every manager's gateway who may reach those that are bound to loopback.
func (c *Cluster) choosePorts(job *creation, learnt *hindsight) {
	host := &job.spec.Host
	loopback := gateway.BindsLoopback(host.PortBindings)
	if job.succession == nil {
		delete(job.spec.Labels, label.Client)
		// An engine or a network may be set to bind to loopback where the request names no address.
		if loopback || job.ClientMachine == gateway.RemoteClient && (len(host.PortBindings) > 0 || host.PublishAllPorts) {
			job.spec.Labels[label.Client] = job.ClientMachine
		}
	}
	if c.gateway == nil {
		return
	}
	// A manager's own engine would open the ports on that manager's machine.
	if c.gateway.Forwards(host.PortBindings) || loopback && job.spec.Labels[label.Client] == gateway.RemoteClient {
		job.ties = append(job.ties, locality.Need{Subject: "ports", Strength: locality.Preferred, Nodes: c.enginesWithoutGateway})
	}
	if job.dryRun || job.succession != nil {
		return
	}
	var exposed nat.PortSet
	if candidates := job.image.Candidates(); len(candidates) > 0 {
		exposed = candidates[0].ExposedPorts
	} else if !c.config.Classic {
		return // it is about to be told to pull
	}
	c.gateway.Release(learnt.ports) // those of the last try
	learnt.ports = job.spec.ChoosePorts(exposed, c.gateway.Allocate)
}

// enginesWithoutGateway returns the engines on whose machines no manager holds forwarded ports.
func (c *Cluster) enginesWithoutGateway() []*engine.Engine {
	managers := c.config.Store.Managers()
	return slices.DeleteFunc(c.engines.All(), func(e *engine.Engine) bool {
		return c.gateway.IsOwn(e) || slices.ContainsFunc(managers, func(m store.Manager) bool { return m.ID == e.ID })
	})
}

// FollowChange is for a replica that has the primary start or stop a container. It leaves
// the container's ports to this machine's engine, if it is there, and returns a function
// after which this manager's gateway shows the outcome. That function waits to hear of an
// unknown container only if the primary has accepted the call, since then it exists.
func (c *Cluster) FollowChange(ctx context.Context, ref string) (catchUp func(accepted bool)) {
	if c.gateway == nil {
		return func(bool) {}
	}
	release := c.gateway.Flush
	container, err := c.findForGateway(ctx, ref)
	if err == nil {
		// If the gateway keeps a port for another service, the engine refuses the start.
		if yielded, err := c.gateway.Yield(container); err == nil {
			release = yielded
		}
	}
	return func(accepted bool) {
		defer release()
		ctx, cancel := context.WithTimeout(ctx, viewLag)
		defer cancel()
		for accepted && err != nil && pace.Pause(ctx, primaryPoll) {
			container, err = c.find(ref)
		}
		if err == nil && len(container.HostPorts) > 0 {
			_ = container.Engine.Refresh(ctx, container.ID) // or else its event shows it
		}
	}
}
