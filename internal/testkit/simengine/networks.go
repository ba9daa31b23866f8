package simengine

import (
	"cmp"
	"maps"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/events"
	"github.com/docker/docker/api/types/network"
)

// predefinedDrivers has the driver of each network that every engine starts with.
var predefinedDrivers = map[string]string{
	network.NetworkBridge: "bridge", network.NetworkHost: "host", network.NetworkNone: "null",
}

// A networkStore holds networks, and gives running containers their endpoints and host ports.
type networkStore struct {
	events *eventLog
	index  *containerIndex

	byID  map[string]*network.Inspect // not by name, because Engine 20 lets networks share one
	ports portTable
}

func predefinedNetworks() map[string]*network.Inspect {
	networks := map[string]*network.Inspect{}
	for name, driver := range predefinedDrivers {
		n := newNetwork(name, network.CreateOptions{Driver: driver})
		networks[n.ID] = n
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

func (s *networkStore) sorted() []*network.Inspect {
	return slices.SortedFunc(maps.Values(s.byID), func(a, b *network.Inspect) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), a.Created.Compare(b.Created))
	})
}

func (s *networkStore) named(name string) []*network.Inspect {
	return slices.DeleteFunc(slices.Collect(maps.Values(s.byID)), func(n *network.Inspect) bool { return n.Name != name })
}

// find tries the name, then a prefix of the ID.
func (s *networkStore) find(ref string) (*network.Inspect, error) {
	if named := s.named(ref); len(named) == 1 {
		return named[0], nil
	} else if len(named) > 1 {
		return nil, refuse(http.StatusBadRequest, "network %s is ambiguous (%d matches found based on name)", ref, len(named))
	}
	for id, n := range s.byID {
		if strings.HasPrefix(id, ref) {
			return n, nil
		}
	}
	return nil, refuse(http.StatusNotFound, "network %s not found", ref)
}

func (s *networkStore) emit(n *network.Inspect, action events.Action, ctr *storedContainer) {
	attrs := attributes{"name": n.Name, "type": n.Driver}
	if ctr != nil {
		attrs["container"] = ctr.id
	}
	s.events.emit(events.NetworkEventType, action, n.ID, attrs)
}

func (s *networkStore) create(c *call) error {
	var request struct {
		network.CreateOptions
		Name           string
		CheckDuplicate bool // without it, Engine 20 makes a second network of the same name
	}
	if err := c.decode(&request); err != nil {
		return err
	}
	switch name := request.Name; {
	case strings.TrimSpace(name) == "":
		return refuse(http.StatusBadRequest, "invalid name: name is empty")
	case predefinedDrivers[name] != "":
		return refuse(http.StatusForbidden, "operation is not permitted on predefined %s network ", name)
	case len(s.named(name)) > 0 && (request.CheckDuplicate || !c.dialect.engine20):
		return refuse(http.StatusConflict, "network with name %s already exists", name)
	}
	n := newNetwork(request.Name, request.CreateOptions)
	for _, other := range s.byID {
		if overlap(n.IPAM, other.IPAM) {
			return refuse(http.StatusForbidden, "invalid pool request: Pool overlaps with other one on this address space")
		}
	}
	s.byID[n.ID] = n
	s.emit(n, events.ActionCreate, nil)
	return c.reply(http.StatusCreated, network.CreateResponse{ID: n.ID})
}

func overlap(a, b network.IPAM) bool {
	subnetOf := func(config network.IPAMConfig) netip.Prefix {
		subnet, _ := netip.ParsePrefix(config.Subnet) // An invalid one overlaps nothing.
		return subnet
	}
	return slices.ContainsFunc(a.Config, func(x network.IPAMConfig) bool {
		return slices.ContainsFunc(b.Config, func(y network.IPAMConfig) bool { return subnetOf(x).Overlaps(subnetOf(y)) })
	})
}

func (s *networkStore) list(c *call) error {
	args, err := c.filters("id", "name", "driver", "label", "dangling")
	if err != nil {
		return err
	}
	list := []network.Summary{}
	for _, stored := range s.sorted() {
		n := *stored
		if args.Match("id", n.ID) && args.Match("name", n.Name) && args.ExactMatch("driver", n.Driver) &&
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

func (s *networkStore) inspect(c *call) error {
	n, err := s.find(c.name)
	if err != nil {
		return err
	}
	return c.reply(http.StatusOK, n)
}

func (s *networkStore) delete(c *call) error {
	n, err := s.find(c.name)
	switch {
	case err != nil:
		return err
	case predefinedDrivers[n.Name] != "":
		return refuse(http.StatusForbidden, "%s is a pre-defined network and cannot be removed", n.Name)
	case len(n.Containers) > 0:
		return refuse(http.StatusForbidden, "error while removing network: network %s has active endpoints", n.Name)
	}
	s.remove(n)
	return c.replyEmpty(http.StatusNoContent)
}

func (s *networkStore) remove(n *network.Inspect) {
	delete(s.byID, n.ID)
	s.emit(n, events.ActionDestroy, nil)
}

func (s *networkStore) prune(c *call) error {
	selected, err := parsePrune(c, "until")
	if err != nil {
		return err
	}
	var report network.PruneReport
	for _, n := range s.sorted() {
		if unusedNetwork(n) && selected.matches(n.Created, n.Labels) {
			s.remove(n)
			report.NetworksDeleted = append(report.NetworksDeleted, n.Name)
		}
	}
	s.events.emit(events.NetworkEventType, events.ActionPrune, "", attributes{"reclaimed": "0"})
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

// attach gives a starting container its networks and host ports: all or none.
func (s *networkStore) attach(ctr *storedContainer) error {
	const failed = "failed to set up container networking: "
	mode := ctr.host.NetworkMode
	if mode.IsContainer() {
		if _, err := s.index.find(mode.ConnectedContainer()); err != nil {
			return refuse(statusOf(err), "joining network namespace of container: %v", err)
		}
		return nil
	}
	var networks []*network.Inspect
	joined := map[string]*network.EndpointSettings{}
	for ref, settings := range ctr.endpoints {
		n, err := s.find(ref)
		if err != nil {
			return refuse(statusOf(err), failed+"%v", err)
		}
		if joined[n.Name] == nil { // a request may name a network by its ID too
			networks = append(networks, n)
		}
		joined[n.Name] = settings
	}
	if !mode.IsHost() && !mode.IsNone() {
		if err := s.ports.bindAll(ctr); err != nil {
			return refuse(statusOf(err), failed+"driver failed programming external connectivity on endpoint %s (%s): %v",
				ctr.name, newID(), err)
		}
	}
	ctr.endpoints = joined
	for _, n := range networks {
		s.join(ctr, n)
	}
	return nil
}

func (s *networkStore) detach(ctr *storedContainer) {
	s.ports.release(ctr)
	for _, settings := range ctr.endpoints {
		s.leave(ctr, s.byID[settings.NetworkID])
	}
}

func (s *networkStore) join(ctr *storedContainer, n *network.Inspect) {
	settings := ctr.endpoints[n.Name]
	settings.NetworkID, settings.EndpointID = n.ID, newID()
	n.Containers[ctr.id] = network.EndpointResource{Name: ctr.name, EndpointID: settings.EndpointID}
	s.emit(n, events.ActionConnect, ctr)
}

func (s *networkStore) leave(ctr *storedContainer, n *network.Inspect) {
	ctr.endpoints[n.Name].EndpointID = ""
	delete(n.Containers, ctr.id)
	s.emit(n, events.ActionDisconnect, ctr)
}

func (s *networkStore) connect(c *call) error {
	var request network.ConnectOptions
	if err := c.decode(&request); err != nil {
		return err
	}
	ctr, err := s.index.find(request.Container)
	if err != nil {
		return err
	}
	settings := cmp.Or(request.EndpointConfig, &network.EndpointSettings{})
	n, err := s.find(c.name)
	switch {
	case err != nil && ctr.running():
		return err
	case err != nil: // it may exist by the time that the container starts
		ctr.endpoints[c.name] = settings
	case n.Name == network.NetworkHost:
		return refuse(http.StatusForbidden,
			"cannot connect container to host network - container must be created in host network mode")
	case ctr.running() && ctr.endpoints[n.Name] != nil:
		return refuse(http.StatusForbidden, "endpoint with name %s already exists in network %s", ctr.name, n.Name)
	default:
		if ctr.endpoints[n.Name] = settings; ctr.running() {
			s.join(ctr, n)
		}
	}
	return c.replyEmpty(http.StatusOK)
}

func (s *networkStore) disconnect(c *call) error {
	var request network.DisconnectOptions
	if err := c.decode(&request); err != nil {
		return err
	}
	ctr, err := s.index.find(request.Container)
	if err != nil {
		return err
	}
	if !ctr.running() && ctr.endpoints[c.name] != nil { // The network need not exist.
		delete(ctr.endpoints, c.name)
		return c.replyEmpty(http.StatusOK)
	}
	n, err := s.find(c.name)
	if err != nil {
		return err
	}
	if ctr.endpoints[n.Name] == nil {
		return refuse(http.StatusInternalServerError, "container %s is not connected to network %s", ctr.id, n.Name)
	}
	if ctr.running() {
		s.leave(ctr, n)
	}
	delete(ctr.endpoints, n.Name)
	return c.replyEmpty(http.StatusOK)
}
