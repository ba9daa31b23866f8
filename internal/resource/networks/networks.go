// Package networks makes the engines' networks look like one engine's.
//
// A bridge network is on one node and pins its users there. It is made at once,
// so that an engine judges the request, and moves to the node of its first
// container. Clients go on knowing it by the ID that it had first.
//
// With a fabric, networks are overlay ones instead, which any of its nodes can join.
package networks

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/pkg/stringid"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/resource/fabric"
	"github.com/shoal-cluster/shoal/internal/resource/homes"
	"github.com/shoal-cluster/shoal/internal/resource/locality"
	"github.com/shoal-cluster/shoal/internal/view/inventory"
	"github.com/shoal-cluster/shoal/internal/view/roster"
	"github.com/shoal-cluster/shoal/internal/wire/fanout"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/label"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// Service is safe for concurrent use.
type Service struct {
	Engines    *roster.Roster
	Containers *inventory.Inventory
	Homes      *homes.Register
	// Pins tells of the creates that are about to use a network.
	Pins *locality.Pins
	// NodeNames lists every local network as node/name, and not only those whose
	// name several nodes have.
	NodeNames bool
	// Fabric is nil unless networks span the nodes.
	Fabric *fabric.Fabric

	// removed has, by ID, when overlay networks were removed. Nodes show them a little longer.
	removed sync.Map
	told    toldEvents
	batches batches
	// subnets is held while an overlay network with given subnets is checked and made.
	subnets sync.Mutex
}

// network is one network as clients see it. It has several copies if it is
// predefined, if it spans nodes, or while it moves. The first speaks for it.
type network []*engine.Resource

func (s *Service) copies(name string) []*engine.Resource {
	return slices.DeleteFunc(s.Homes.Copies(name), s.isGone)
}

// named returns the different networks that have a name.
func (s *Service) named(name string) []network {
	copies := s.copies(name)
	if len(copies) > 0 && engine.IsPredefinedNetwork(name) {
		return []network{copies}
	}
	var networks []network
	byID := map[string]int{}
	for _, c := range copies {
		if c.ID == "" { // all that is known of it is in the store
			c.ID = s.Homes.Home(name).ID
		}
		if i, seen := byID[c.ID]; seen && c.ID != "" {
			networks[i] = append(networks[i], c)
		} else {
			byID[c.ID], networks = len(networks), append(networks, network{c})
		}
	}
	return networks
}

// matching returns the networks that ref may mean: by name, by node/name, or by
// an ID or its beginning.
func (s *Service) matching(ref string) []network {
	if found := s.named(ref); len(found) > 0 {
		return found
	}
	if e, name := s.Homes.Split(ref); e != nil {
		if c := homes.On(s.Homes.Copies(name), e); c != nil {
			return []network{{c}}
		}
		return nil
	}
	if ref == "" || strings.Trim(ref, "0123456789abcdefghijklmnopqrstuvwxyz") != "" {
		return nil
	}
	var found []network
	for _, name := range s.Homes.Names() {
		for _, n := range s.named(name) {
			if slices.ContainsFunc(n, func(c *engine.Resource) bool {
				return strings.HasPrefix(c.ID, ref) || strings.HasPrefix(c.LocalID, ref)
			}) {
				found = append(found, n)
			}
		}
	}
	return found
}

// find returns the one network that ref means, if a node that has it is well.
func (s *Service) find(ref string) (network, error) {
	switch found := s.matching(ref); {
	case len(found) == 0:
		if err := s.Homes.CheckAbsent(ref); err != nil && !strings.Contains(ref, "/") {
			return nil, err
		}
		return nil, fault.NotFound("network %s not found", ref)
	case len(found) == 1:
		return found[0], roster.Reachable(found[0][0].Engine, "network "+found[0][0].Name)
	case found[0][0].Name == ref:
		return nil, homes.Ambiguous(slices.Concat(found...))
	default:
		return nil, fault.Invalid("network %s is ambiguous (%d matches found based on ID prefix)", ref, len(found))
	}
}

func (n network) healthy() network {
	return slices.DeleteFunc(slices.Clone(n), func(c *engine.Resource) bool { return !c.Engine.Healthy() })
}

// Inspect describes a network, with its containers on all nodes. Call is the client's.
func (s *Service) Inspect(ctx context.Context, ref string, call engine.Call) (string, error) {
	name := s.nameOf(ref)
	described, err := s.describe(ctx, ref, call)
	if !errdefs.IsNotFound(err) {
		return described, err
	}
	// It may have been looked for just as it was made or moved.
	unlock, err := s.Homes.Lock(ctx, name)
	if err != nil {
		return "", err
	}
	defer unlock()
	return s.describe(ctx, ref, call)
}

// nameOf returns the name whose lock covers what ref means.
func (s *Service) nameOf(ref string) string {
	if found := s.matching(ref); len(found) == 1 {
		return found[0][0].Name
	}
	_, name := s.Homes.Split(ref)
	return name
}

func (s *Service) describe(ctx context.Context, ref string, call engine.Call) (string, error) {
	n, err := s.find(ref)
	if err != nil {
		return "", err
	}
	if isOverlay(n[0]) { // a node that has just got its first container may not be known to have it
		for _, e := range roster.Of(s.runningOn(n[0].Name)) {
			if homes.On(n, e) == nil {
				n = append(n, &engine.Resource{Engine: e, Driver: overlayDriver, ID: n[0].ID, LocalID: n[0].LocalID})
			}
		}
	}
	// Every node has a predefined network, and only those with something running can add to the answer.
	predefined := engine.IsPredefinedNetwork(n[0].Name)
	asked := append(network{n[0]}, slices.DeleteFunc(n[1:].healthy(), func(c *engine.Resource) bool {
		counts := c.Engine.Counts()
		return counts.Running+counts.Paused == 0 && predefined
	})...)
	answers, err := fanout.Map(asked, roster.Concurrency, func(c *engine.Resource) (gjson.Result, error) {
		call := call
		call.Path = "/networks/" + c.LocalID
		return c.Engine.FetchObject(ctx, call)
	})
	// A node has an overlay network only while it has containers on it, and any other may just have left it.
	first := slices.IndexFunc(answers, gjson.Result.Exists)
	if first < 0 || first > 0 && predefined {
		return "", err
	}
	document := present(asked[first], answers[first].Raw)
	var members rawjson.Object
	for _, answer := range answers {
		for id, member := range answer.Get("Containers").ForEach {
			if member.IsObject() && !strings.HasPrefix(id.Str, "lb-") { // each node's own end of an overlay
				members.Set(id.Str, member.Raw)
			}
		}
	}
	document.Set("Containers", members.String())
	return document.String(), nil
}

// present shows a network as it was asked for, and hides that it has been moved.
func present(c *engine.Resource, description string) *rawjson.Object {
	document := rawjson.From(gjson.Parse(description))
	if c.ID != c.LocalID {
		document.Set("Id", rawjson.Encode(c.ID))
		document.Edit("Labels", func(labels *rawjson.Object) { labels.Delete(label.NetworkID) })
	}
	hideRanges(&document)
	return &document
}

// Remove removes a network.
func (s *Service) Remove(ctx context.Context, ref string) error {
	unlock, err := s.Homes.Lock(ctx, s.nameOf(ref))
	if err != nil {
		return err
	}
	defer unlock()
	ctx = context.WithoutCancel(ctx)
	n, err := s.find(ref)
	if err != nil {
		return err
	}
	if s.Fabric != nil && isOverlay(n[0]) {
		return s.removeOverlay(ctx, n)
	}
	for _, c := range n {
		if err := roster.Reachable(c.Engine, "network "+c.Name); err != nil && c.Local && !engine.IsPredefinedNetwork(c.Name) {
			return err // a move has left a copy there, which would keep the name taken
		}
	}
	for i, c := range n.healthy() {
		// One that spans nodes is gone from all once it is gone from the first.
		if err := s.removeCopy(ctx, c); err != nil && (i == 0 || c.Local) && (len(n) == 1 || !errdefs.IsNotFound(err)) {
			return err
		}
	}
	return nil
}

// removeCopy removes a network from one node. The caller holds its name's lock.
func (s *Service) removeCopy(ctx context.Context, c *engine.Resource) error {
	return s.Homes.Change(ctx, c.Engine, c.Name, "removed", func() error {
		_, err := c.Engine.Fetch(ctx, removeCall(c))
		if refusal, ok := errors.AsType[*engine.RefusalError](err); ok {
			refusal.Message = strings.ReplaceAll(refusal.Message, c.LocalID, c.ID)
		}
		return err
	})
}

// DropEndpoint passes on a forced disconnect for a container that no longer exists, and may have
// left its endpoint behind. One engine has that at most, and the others refuse.
func (s *Service) DropEndpoint(ctx context.Context, ref, request string) error {
	n, err := s.find(ref)
	if err != nil {
		return err
	}
	dropped, err := fanout.Map(n, roster.Concurrency, func(c *engine.Resource) (bool, error) {
		err := roster.Reachable(c.Engine, "network "+c.Name)
		if err == nil {
			_, err = c.Engine.Fetch(ctx, engine.Call{Method: http.MethodPost, Path: "/networks/" + c.LocalID + "/disconnect"}.WithJSON(request))
		}
		if len(n) > 1 && engine.Refused(err) {
			return false, nil
		}
		return err == nil, err
	})
	if slices.Contains(dropped, true) {
		return nil
	}
	return cmp.Or(err, fault.NotFound("endpoint %s not found", gjson.Get(request, "Container").Str))
}

func removeCall(c *engine.Resource) engine.Call {
	return engine.Call{Method: http.MethodDelete, Path: "/networks/" + c.LocalID}
}

// users returns the containers that are on a copy, or will be when they start.
func (s *Service) users(c *engine.Resource) []*engine.Container {
	users := s.Containers.UsingNetwork(c.Name)
	if c.LocalID != "" { // until it starts, a container has the reference that it was given
		users = slices.Concat(users, s.Containers.UsingNetwork(c.LocalID), s.Containers.UsingNetwork(stringid.TruncateID(c.LocalID)))
	}
	return slices.DeleteFunc(users, func(user *engine.Container) bool { return user.Engine != c.Engine })
}
