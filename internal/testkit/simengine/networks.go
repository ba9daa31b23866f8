package simengine

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/events"
	"github.com/docker/docker/api/types/network"
)

// predefinedDrivers has the networks that every engine is born with.
var predefinedDrivers = map[string]string{network.NetworkBridge: "bridge", network.NetworkHost: "host", network.NetworkNone: "null"}

func predefinedNetworks() map[string]*network.Inspect {
	networks := map[string]*network.Inspect{}
	for name, driver := range predefinedDrivers {
		networks[name] = newNetwork(name, network.CreateOptions{Driver: driver})
	}
	return networks
}

func newNetwork(name string, options network.CreateOptions) *network.Inspect {
	n := &network.Inspect{
		ID: newID(), Name: name, Created: time.Now(), Scope: "local", EnableIPv4: true,
		Driver: cmp.Or(options.Driver, "bridge"), Internal: options.Internal, Attachable: options.Attachable,
		Containers: map[string]network.EndpointResource{}, Options: map[string]string{}, Labels: map[string]string{},
	}
	if options.IPAM != nil {
		n.IPAM = *options.IPAM
	}
	maps.Copy(n.Options, options.Options)
	maps.Copy(n.Labels, options.Labels)
	return n
}

func (e *Engine) findNetwork(ref string) (*network.Inspect, error) {
	if n := e.networks[ref]; n != nil {
		return n, nil
	}
	for _, n := range e.networks {
		if strings.HasPrefix(n.ID, ref) {
			return n, nil
		}
	}
	return nil, refuse(http.StatusNotFound, "network %s not found", ref)
}

func (e *Engine) emitNetwork(n *network.Inspect, action events.Action, b *box) {
	attrs := attributes{"name": n.Name, "type": n.Driver}
	if b != nil {
		attrs["container"] = b.id
	}
	e.emit(events.NetworkEventType, action, n.ID, attrs)
}

func (e *Engine) createNetwork(c *call) error {
	var request network.CreateRequest
	if err := c.decode(&request); err != nil {
		return err
	}
	switch name := request.Name; {
	case strings.TrimSpace(name) == "":
		return refuse(http.StatusBadRequest, "invalid name: name is empty")
	case predefinedDrivers[name] != "":
		return refuse(http.StatusForbidden, "operation is not permitted on predefined %s network ", name)
	case e.networks[name] != nil:
		return refuse(http.StatusConflict, "network with name %s already exists", name)
	}
	n := newNetwork(request.Name, request.CreateOptions)
	for _, other := range e.networks {
		if len(n.IPAM.Config) > 0 && len(other.IPAM.Config) > 0 && n.IPAM.Config[0].Subnet == other.IPAM.Config[0].Subnet {
			return refuse(http.StatusForbidden, "invalid pool request: Pool overlaps with other one on this address space")
		}
	}
	e.networks[n.Name] = n
	e.emitNetwork(n, events.ActionCreate, nil)
	return c.reply(http.StatusCreated, network.CreateResponse{ID: n.ID})
}

func (e *Engine) listNetworks(c *call) error {
	args, err := c.filters("id", "name", "driver", "label", "dangling")
	if err != nil {
		return err
	}
	list := []network.Summary{}
	for _, name := range slices.Sorted(maps.Keys(e.networks)) {
		n := *e.networks[name]
		if args.Match("id", n.ID) && args.Match("name", name) && args.ExactMatch("driver", n.Driver) &&
			args.MatchKVList("label", n.Labels) && matchesDangling(args, func() bool { return unusedNetwork(&n) }) {
			n.Containers = map[string]network.EndpointResource{} // only inspect shows them
			list = append(list, n)
		}
	}
	return c.reply(http.StatusOK, list)
}

func unusedNetwork(n *network.Inspect) bool {
	return predefinedDrivers[n.Name] == "" && len(n.Containers) == 0
}

func (e *Engine) inspectNetwork(c *call) error {
	n, err := e.findNetwork(c.name)
	if err != nil {
		return err
	}
	return c.reply(http.StatusOK, n)
}

func (e *Engine) deleteNetwork(c *call) error {
	n, err := e.findNetwork(c.name)
	switch {
	case err != nil:
		return err
	case predefinedDrivers[n.Name] != "":
		return refuse(http.StatusForbidden, "%s is a pre-defined network and cannot be removed", n.Name)
	case len(n.Containers) > 0:
		return refuse(http.StatusForbidden, "error while removing network: network %s has active endpoints", n.Name)
	}
	e.removeNetwork(n)
	return c.replyEmpty(http.StatusNoContent)
}

func (e *Engine) removeNetwork(n *network.Inspect) {
	delete(e.networks, n.Name)
	e.emitNetwork(n, events.ActionDestroy, nil)
}

func (e *Engine) pruneNetworks(c *call) error {
	selected, err := parsePrune(c, "until")
	if err != nil {
		return err
	}
	var report network.PruneReport
	for _, name := range slices.Sorted(maps.Keys(e.networks)) {
		if n := e.networks[name]; unusedNetwork(n) && selected.matches(n.Created, n.Labels) {
			e.removeNetwork(n)
			report.NetworksDeleted = append(report.NetworksDeleted, name)
		}
	}
	e.emit(events.NetworkEventType, events.ActionPrune, "", attributes{"reclaimed": "0"})
	return c.reply(http.StatusOK, report)
}

// endpointsFor returns the networks that a new container is to join when it starts.
func endpointsFor(mode container.NetworkMode, config *network.NetworkingConfig) map[string]*network.EndpointSettings {
	endpoints := map[string]*network.EndpointSettings{}
	if mode.IsContainer() {
		return endpoints
	}
	endpoints[string(mode)] = &network.EndpointSettings{}
	if config != nil {
		for name, settings := range config.EndpointsConfig {
			if name != network.NetworkDefault {
				endpoints[name] = cmp.Or(settings, &network.EndpointSettings{})
			}
		}
	}
	return endpoints
}

// plugIn gives a starting container its networks and host ports: all or none.
func (e *Engine) plugIn(b *box) error {
	const failed = "failed to set up container networking: "
	mode := b.host.NetworkMode
	if mode.IsContainer() {
		if _, err := e.findContainer(mode.ConnectedContainer()); err != nil {
			return refuse(statusOf(err), "joining network namespace of container: %v", err)
		}
		return nil
	}
	joined := map[string]*network.EndpointSettings{}
	for ref, settings := range b.endpoints {
		n, err := e.findNetwork(ref)
		if err != nil {
			return refuse(statusOf(err), failed+"%v", err)
		}
		joined[n.Name] = settings
	}
	if !mode.IsHost() && !mode.IsNone() {
		if err := e.bindPorts(b); err != nil {
			return refuse(statusOf(err), failed+"driver failed programming external connectivity on endpoint %s (%s): %v",
				b.name, newID(), err)
		}
	}
	b.endpoints = joined
	for name := range joined {
		e.join(b, e.networks[name])
	}
	return nil
}

func (e *Engine) unplug(b *box) {
	e.releasePorts(b)
	for name := range b.endpoints {
		e.leave(b, e.networks[name])
	}
}

func (e *Engine) join(b *box, n *network.Inspect) {
	settings := b.endpoints[n.Name]
	settings.NetworkID, settings.EndpointID = n.ID, newID()
	n.Containers[b.id] = network.EndpointResource{Name: b.name, EndpointID: settings.EndpointID}
	e.emitNetwork(n, events.ActionConnect, b)
}

func (e *Engine) leave(b *box, n *network.Inspect) {
	b.endpoints[n.Name].EndpointID = ""
	delete(n.Containers, b.id)
	e.emitNetwork(n, events.ActionDisconnect, b)
}

func (e *Engine) connectNetwork(c *call) error {
	var request network.ConnectOptions
	if err := c.decode(&request); err != nil {
		return err
	}
	b, err := e.findContainer(request.Container)
	if err != nil {
		return err
	}
	settings := cmp.Or(request.EndpointConfig, &network.EndpointSettings{})
	n, err := e.findNetwork(c.name)
	switch {
	case err != nil && b.running():
		return err
	case err != nil: // it may exist by the time that the container starts
		b.endpoints[c.name] = settings
	case n.Name == network.NetworkHost:
		return refuse(http.StatusForbidden, "cannot connect container to host network - container must be created in host network mode")
	case b.running() && b.endpoints[n.Name] != nil:
		return refuse(http.StatusForbidden, "endpoint with name %s already exists in network %s", b.name, n.Name)
	default:
		if b.endpoints[n.Name] = settings; b.running() {
			e.join(b, n)
		}
	}
	return c.replyEmpty(http.StatusOK)
}

func (e *Engine) disconnectNetwork(c *call) error {
	var request network.DisconnectOptions
	if err := c.decode(&request); err != nil {
		return err
	}
	b, err := e.findContainer(request.Container)
	if err != nil {
		return err
	}
	n, err := e.findNetwork(c.name)
	if err != nil {
		return err
	}
	if b.endpoints[n.Name] == nil {
		return refuse(http.StatusInternalServerError, "container %s is not connected to network %s", b.id, n.Name)
	}
	if b.running() {
		e.leave(b, n)
	}
	delete(b.endpoints, n.Name)
	return c.replyEmpty(http.StatusOK)
}
