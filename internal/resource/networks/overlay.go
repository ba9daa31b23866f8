package networks

import (
	"context"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/events"
	apinetwork "github.com/docker/docker/api/types/network"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/resource/fabric"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/fanout"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/label"
	"github.com/shoal-cluster/shoal/internal/wire/pace"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

const (
	overlayDriver = "overlay"

	// detachTimeout allows for the delay with which the swarm learns that a network's last container has stopped.
	detachTimeout = 10 * time.Second
	detachPoll    = 100 * time.Millisecond
)

// overlays creates and removes the networks of the fabric.
type overlays struct {
	*index
	engines *view.Roster
	fabric  *fabric.Fabric // nil unless networks span the nodes
	// subnets is held while a network with explicit subnets is checked and created.
	subnets sync.Mutex
}

// overlayName matches the names that a swarm accepts. It is stricter than an engine.
var overlayName = regexp.MustCompile(`^[a-zA-Z0-9]([-_]*[a-zA-Z0-9])*$`)

func isOverlay(c *view.Resource) bool { return c.Driver == overlayDriver && !c.Local }

// spans reports whether a new network should be an overlay network. If only some detail of the request prevents
// that, obstacle says which, for a warning.
func (o *overlays) spans(name string, options *apinetwork.CreateRequest) (spans bool, obstacle string) {
	const longestName = 63
	forBridge := slices.ContainsFunc(slices.Collect(maps.Keys(options.Options)), func(key string) bool {
		return strings.HasPrefix(key, bridgeOption) || key == "com.docker.network.host_ipv4"
	})
	hasAuxAddress := func(c apinetwork.IPAMConfig) bool { return len(c.AuxAddress) > 0 }
	switch {
	case o.fabric == nil || options.ConfigOnly || options.ConfigFrom != nil || engine.IsPredefinedNetwork(name):
		return false, ""
	case options.Driver == overlayDriver:
		return true, ""
	case options.Driver != "" && options.Driver != "bridge" || forBridge || options.Scope == "local":
		return false, ""
	case o.reapedOnOneNode(options.Labels): // Its reaper could not remove an overlay network from there.
		return false, ""
	case !overlayName.MatchString(name) || len(name) > longestName:
		return false, "an overlay network's name has up to 63 letters and digits, with - or _ between them"
	case options.EnableIPv4 != nil && !*options.EnableIPv4:
		return false, "an overlay network needs IPv4"
	case options.IPAM != nil && slices.ContainsFunc(options.IPAM.Config, hasAuxAddress):
		return false, "an overlay network ignores --aux-address"
	}
	return true, ""
}

// reapedOnOneNode reports whether a network belongs to a Testcontainers run whose reaper has only its own node's
// socket, as it has where no agent passes the socket on.
func (o *overlays) reapedOnOneNode(labels map[string]string) bool {
	run := labels[label.TestcontainersRun]
	if run == "" {
		return false
	}
	for _, c := range o.containers.Labelled(label.TestcontainersRun, run) {
		if c.Labels[label.TestcontainersReaper] == "true" {
			return len(c.Sockets()) == 0
		}
	}
	return !slices.ContainsFunc(o.engines.All(), func(e *view.Engine) bool { return view.HasAgent(e.ID) })
}

// create creates a network in the fabric. The caller holds the name's lock.
func (o *overlays) create(
	ctx context.Context, name string, request rawjson.Object, options *apinetwork.CreateRequest,
) (string, error) {
	control, err := o.fabric.Control(ctx)
	if err != nil {
		return "", err
	}
	// A swarm lets subnets overlap if they have ranges, so the check must see every network created before.
	if options.IPAM != nil && len(options.IPAM.Config) > 0 {
		o.subnets.Lock()
		defer o.subnets.Unlock()
		if err := o.checkSubnets(options.IPAM); err != nil {
			return "", err
		}
	}
	keepAsked(&request, options)
	request.Set("Driver", rawjson.Encode(overlayDriver))
	request.Set("Attachable", "true") // Otherwise only services could join it.
	o.fitLinks(&request, options.Options)
	addRanges(&request, options.IPAM)
	var answer gjson.Result
	err = o.homes.Change(ctx, control, name, "created", func() (err error) {
		if answer, err = control.FetchCreated(ctx, createCall(request)); err != nil {
			return err
		}
		return o.awaitSubnet(ctx, control, name, answer.Get("Id").Str)
	})
	return answer.Raw, err
}

// awaitSubnet waits until a new overlay network can be used, and removes it if that does not happen. A swarm
// accepts a subnet that is taken, and then fails to allocate it without reporting an error.
func (o *overlays) awaitSubnet(ctx context.Context, control *view.Engine, name, id string) error {
	const timeout = 5 * time.Second
	const vxlanIDs = `Options.com\.docker\.network\.driver\.overlay\.vxlanid_list`
	for began := time.Now(); time.Since(began) < timeout; time.Sleep(detachPoll / 10) {
		described, err := control.FetchJSON(ctx, engine.Call{Path: "/networks/" + id})
		if err == nil && described.Get("Driver").Str == overlayDriver && described.Get(vxlanIDs).Exists() {
			return nil
		}
	}
	if _, err := control.Fetch(ctx, removeCall(&view.Resource{LocalID: id})); err != nil {
		return fault.Unavailable("the overlay network got no subnet, and cannot be removed: %v", err)
	}
	o.markRemoved(name, id)
	return &engine.RefusalError{
		Status:  http.StatusForbidden,
		Message: "invalid pool request: Pool overlaps with other one on this address space, or no pool is left",
	}
}

// remove removes a network from the fabric. The caller holds the name's lock.
func (o *overlays) remove(ctx context.Context, n network) error {
	control, err := o.fabric.Control(ctx)
	if err != nil {
		return err
	}
	for began := time.Now(); ; time.Sleep(detachPoll) {
		if users := o.runningOn(n[0].Name); len(users) > 0 { // Clients match on the engine's wording.
			return fault.Forbidden("error while removing network: network %s id %s has active endpoints, on %s",
				n[0].Name, n[0].ID, view.Names(view.EnginesOf(users)))
		}
		switch err := removeCopy(ctx, o.homes, control, n[0]); {
		case err == nil:
			return o.awaitGone(ctx, n[0])
		case !strings.Contains(err.Error(), "is in use by task"):
			return err
		case time.Since(began) > detachTimeout:
			return fault.Forbidden("error while removing network: network %s id %s has active endpoints, "+
				"perhaps on a node that is down (wait for it, or remove it with docker node rm), "+
				"or on one where a container with --rm failed to start (restart its engine)", n[0].Name, n[0].ID)
		}
	}
}

// awaitGone waits until no healthy node has an overlay network that the fabric has removed. Until then an engine
// refuses to create a network of that name, or takes the name to mean the old network.
func (o *overlays) awaitGone(ctx context.Context, n *view.Resource) error {
	o.markRemoved(n.Name, n.ID)
	ctx, cancel := context.WithTimeout(ctx, detachTimeout)
	defer cancel()
	copies := slices.DeleteFunc(o.homes.Copies(n.Name), func(c *view.Resource) bool { return c.ID != n.ID })
	return fanout.Each(copies, view.Concurrency, func(c *view.Resource) error {
		gone := pace.Until(ctx, detachPoll/4, func() bool {
			if !c.Engine.Healthy() {
				return true
			}
			_, err := c.Engine.Fetch(ctx, engine.Call{Path: "/networks/" + c.LocalID})
			return errdefs.IsNotFound(err)
		})
		if !gone {
			return fault.Unavailable("network %s has been removed, but node %s still holds on to it: "+
				"restart its engine before you use the name again", n.Name, c.Engine.Name())
		}
		return nil
	})
}

// Absorb reports whether an event is internal to the fabric and must be kept from clients. They see an overlay
// network created once and removed once, however many nodes join it.
func (s *Service) Absorb(event *view.Event) bool {
	if s.fabric == nil {
		return false
	}
	if event.Scope == "swarm" {
		s.fabric.NoteChange()
	}
	lifecycle := event.Type == events.NetworkEventType &&
		(event.Action == events.ActionCreate || event.Action == events.ActionDestroy || event.Action == events.ActionRemove)
	switch attributes := event.Actor.Attributes; {
	case event.Type == events.NetworkEventType && engine.IsFabricNetwork(attributes["name"]),
		event.Scope == "swarm" && engine.IsPredefinedNetwork(attributes["name"]): // A new swarm reports these too.
		return true
	case event.Scope == "swarm" && lifecycle:
		again, _ := s.reported.ContainsOrAdd(string(event.Action)+" "+event.Actor.ID, struct{}{})
		return again
	default:
		return event.Scope == "swarm" || lifecycle && attributes["type"] == overlayDriver
	}
}
