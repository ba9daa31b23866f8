package networks

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	apinetwork "github.com/docker/docker/api/types/network"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/fault"
	"github.com/shoal-cluster/shoal/internal/label"
	"github.com/shoal-cluster/shoal/internal/rawjson"
	"github.com/shoal-cluster/shoal/internal/roster"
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
func (s *Service) createOverlay(ctx context.Context, request rawjson.Object, ipam *apinetwork.IPAM) (string, error) {
	control, err := s.Fabric.Control(ctx)
	if err != nil {
		return "", err
	}
	if err := s.checkSubnets(ipam); err != nil {
		return "", err
	}
	request.Set("Driver", rawjson.Encode(overlayDriver))
	request.Set("Attachable", "true") // or only services could join it
	answer, err := control.FetchCreated(ctx, createCall(request))
	if err != nil {
		return "", err
	}
	return answer.Raw, s.awaitSubnet(ctx, control, answer.Get("Id").Str)
}

// awaitSubnet returns once a new overlay network can be used. A swarm accepts any subnet, and
// then fails to allocate one that is taken without a word.
func (s *Service) awaitSubnet(ctx context.Context, control *engine.Engine, id string) error {
	const patience = 5 * time.Second
	for began := time.Now(); time.Since(began) < patience; time.Sleep(detachPoll / 10) {
		described, err := control.FetchJSON(ctx, engine.Call{Path: "/networks/" + id})
		if err == nil && described.Get("Driver").Str == overlayDriver && described.Get("Options").Get(`com\.docker\.network\.driver\.overlay\.vxlanid_list`).Exists() {
			return control.RefreshResources(ctx, engine.Network)
		}
	}
	if _, err := control.Fetch(ctx, removeCall(&engine.Resource{LocalID: id})); err != nil {
		return fmt.Errorf("the overlay network got no subnet, and cannot be removed: %w", err)
	}
	s.removed.Store(id, time.Now())
	return fault.Forbidden("invalid pool request: Pool overlaps with other one on this address space, or no pool is left")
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
		_, err := control.Fetch(ctx, removeCall(n[0]))
		switch {
		case err == nil:
			s.removed.Store(n[0].ID, time.Now())
			return nil
		case !strings.Contains(err.Error(), "is in use by task"):
			return err
		case time.Since(began) > detachPatience:
			return fault.Forbidden("error while removing network: network %s id %s has active endpoints, "+
				"perhaps on a node that is down (wait for it, or remove it with docker node rm), "+
				"or on one where a container with --rm failed to start (restart its engine)", n[0].Name, n[0].ID)
		}
	}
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
