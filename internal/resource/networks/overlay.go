package networks

import (
	"context"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/containerd/errdefs"
	apinetwork "github.com/docker/docker/api/types/network"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/view/roster"
	"github.com/shoal-cluster/shoal/internal/wire/fanout"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/label"
	"github.com/shoal-cluster/shoal/internal/wire/pace"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

const (
	overlayDriver = "overlay"

	// The swarm hears a moment late that a network's last container has stopped.
	detachPatience = 10 * time.Second
	detachPoll     = 100 * time.Millisecond
)

// overlayName is what a swarm accepts, which is less than an engine does.
var overlayName = regexp.MustCompile(`^[a-zA-Z0-9]([-_]*[a-zA-Z0-9])*$`)

func isOverlay(c *engine.Resource) bool { return c.Driver == overlayDriver && !c.Local }

// spans reports whether a new network is to span the nodes. If it would but cannot, it
// says why.
func (s *Service) spans(name string, options *apinetwork.CreateRequest) (spans bool, obstacle string) {
	const longestName = 63
	forBridge := false
	for key := range options.Options {
		forBridge = forBridge || strings.HasPrefix(key, "com.docker.network.bridge.") || key == "com.docker.network.host_ipv4"
	}
	switch {
	case s.Fabric == nil || options.ConfigOnly || options.ConfigFrom != nil || engine.IsPredefinedNetwork(name):
		return false, ""
	case options.Driver == overlayDriver:
		return true, ""
	case options.Driver != "" && options.Driver != "bridge" || forBridge || options.Scope == "local":
		return false, ""
	case options.Labels[label.TestcontainersRun] != "": // a run is on one node, where its reaper could not remove an overlay
		return false, ""
	case !overlayName.MatchString(name) || len(name) > longestName:
		return false, "an overlay network's name has up to 63 letters and digits, with - or _ between them"
	case options.EnableIPv4 != nil && !*options.EnableIPv4:
		return false, "an overlay network needs IPv4"
	case options.IPAM != nil && slices.ContainsFunc(options.IPAM.Config, func(c apinetwork.IPAMConfig) bool { return len(c.AuxAddress) > 0 }):
		return false, "an overlay network ignores --aux-address"
	}
	return true, ""
}

// createOverlay makes a network in the fabric. The caller holds its name's lock.
func (s *Service) createOverlay(ctx context.Context, name string, request rawjson.Object, options *apinetwork.CreateRequest) (string, error) {
	control, err := s.Fabric.Control(ctx)
	if err != nil {
		return "", err
	}
	// A swarm lets subnets overlap if they have ranges, so the check must see every earlier network.
	if options.IPAM != nil && len(options.IPAM.Config) > 0 {
		s.subnets.Lock()
		defer s.subnets.Unlock()
	}
	if err := s.checkSubnets(options.IPAM); err != nil {
		return "", err
	}
	request.Set("Driver", rawjson.Encode(overlayDriver))
	request.Set("Attachable", "true") // or only services could join it
	s.fitLinks(&request, options.Options)
	addRanges(&request, options.IPAM)
	var answer gjson.Result
	err = s.Homes.Change(ctx, control, name, "created", func() (err error) {
		if answer, err = control.FetchCreated(ctx, createCall(request)); err != nil {
			return err
		}
		return s.awaitSubnet(ctx, control, answer.Get("Id").Str)
	})
	return answer.Raw, err
}

// awaitSubnet returns once a new overlay network can be used. A swarm accepts any subnet, and
// then fails to allocate one that is taken without a word.
func (s *Service) awaitSubnet(ctx context.Context, control *engine.Engine, id string) error {
	const patience = 5 * time.Second
	for began := time.Now(); time.Since(began) < patience; time.Sleep(detachPoll / 10) {
		described, err := control.FetchJSON(ctx, engine.Call{Path: "/networks/" + id})
		if err == nil && described.Get("Driver").Str == overlayDriver && described.Get("Options").Get(`com\.docker\.network\.driver\.overlay\.vxlanid_list`).Exists() {
			return nil
		}
	}
	if _, err := control.Fetch(ctx, removeCall(&engine.Resource{LocalID: id})); err != nil {
		return fault.Unavailable("the overlay network got no subnet, and cannot be removed: %v", err)
	}
	s.removed.Store(id, time.Now())
	return &engine.RefusalError{
		Status: http.StatusForbidden, Message: "invalid pool request: Pool overlaps with other one on this address space, or no pool is left",
	}
}

// removeOverlay removes a network from the fabric. The caller holds its name's lock.
func (s *Service) removeOverlay(ctx context.Context, n network) error {
	control, err := s.Fabric.Control(ctx)
	if err != nil {
		return err
	}
	for began := time.Now(); ; time.Sleep(detachPoll) {
		if users := s.runningOn(n[0].Name); len(users) > 0 { // an engine's words, which clients match on
			return fault.Forbidden("error while removing network: network %s id %s has active endpoints, on %s", n[0].Name, n[0].ID, roster.Names(roster.Of(users)))
		}
		err := s.Homes.Change(ctx, control, n[0].Name, "removed", func() error {
			_, err := control.Fetch(ctx, removeCall(n[0]))
			return err
		})
		switch {
		case err == nil:
			return s.awaitGone(ctx, n[0])
		case !strings.Contains(err.Error(), "is in use by task"):
			return err
		case time.Since(began) > detachPatience:
			return fault.Forbidden("error while removing network: network %s id %s has active endpoints, "+
				"perhaps on a node that is down (wait for it, or remove it with docker node rm), "+
				"or on one where a container with --rm failed to start (restart its engine)", n[0].Name, n[0].ID)
		}
	}
}

// awaitGone returns once no healthy node has an overlay network that the fabric has removed.
// Until then an engine refuses its name, or takes that name for the old network.
func (s *Service) awaitGone(ctx context.Context, n *engine.Resource) error {
	s.removed.Store(n.ID, time.Now())
	ctx, cancel := context.WithTimeout(ctx, detachPatience)
	defer cancel()
	copies := slices.DeleteFunc(s.Homes.Copies(n.Name), func(c *engine.Resource) bool { return c.ID != n.ID })
	return fanout.Each(copies, roster.Concurrency, func(c *engine.Resource) error {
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

// LostWith returns the names of the overlay networks that the removal of a node would end.
func (s *Service) LostWith(e *engine.Engine) []string {
	if s.Fabric == nil || !s.Fabric.EndsWith(e.ID) {
		return nil
	}
	return slices.DeleteFunc(s.Homes.Names(), func(name string) bool { return !slices.ContainsFunc(s.copies(name), isOverlay) })
}

func (s *Service) runningOn(name string) []*engine.Container {
	return slices.DeleteFunc(s.Containers.UsingNetwork(name), func(c *engine.Container) bool { return !c.State.Running() })
}

// isGone reports whether a copy is what a node still shows of an overlay network that was removed.
func (s *Service) isGone(c *engine.Resource) bool {
	_, removed := s.removed.Load(c.ID)
	return removed
}

// ForgetRemoved drops the record of the removed networks that no node shows any more.
func (s *Service) ForgetRemoved(context.Context) {
	const settled = time.Minute
	shown := map[string]bool{}
	for id, since := range s.removed.Range {
		if at, _ := since.(time.Time); time.Since(at) < settled {
			continue
		}
		if len(shown) == 0 {
			for _, name := range s.Homes.Names() {
				for _, c := range s.Homes.Copies(name) {
					shown[c.ID] = true
				}
			}
		}
		if networkID, _ := id.(string); !shown[networkID] {
			s.removed.Delete(id)
		}
	}
}
