// Package networks presents the networks of all engines as if they belonged to one engine.
//
// A bridge network exists on one node, and its containers must run there. It is created at once, so that an engine
// validates the request, and is later moved to the node of its first container. Clients keep seeing the ID and the
// creation time that it had before the move. It keeps its subnets too, because Shoal chooses ones that are free on
// every node.
//
// If the cluster has a fabric, new networks are overlay networks instead, which containers on any node of the
// fabric can join.
package networks

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/containerd/errdefs"
	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/resource/fabric"
	"github.com/shoal-cluster/shoal/internal/resource/homes"
	"github.com/shoal-cluster/shoal/internal/resource/locality"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/view/inventory"
	"github.com/shoal-cluster/shoal/internal/wire/fanout"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/label"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// Service answers the network routes, and prepares networks for containers. It is safe for concurrent use.
type Service struct {
	// NodeNames lists every local network as node/name. Otherwise that form is only for names that several nodes
	// have. Set it before the first call.
	NodeNames bool
	// SubnetPool is where bridge networks get their subnets, if not from DefaultPool. Set it before the first call.
	SubnetPool netip.Prefix

	engines  *view.Roster
	homes    *homes.Register
	fabric   *fabric.Fabric // nil unless networks span the nodes
	index    *index
	mover    mover
	overlays overlays
	batches  batches
	claims   claims
	// reported has the latest swarm events that were passed to clients. Every manager of the swarm reports each
	// event, and clients must get it only once.
	reported *lru.Cache[string, struct{}]
}

// New returns the service for the networks in a register. Pins has the creates in progress that are about to use a
// network. The fabric is nil unless networks span the nodes.
func New(
	engines *view.Roster, containers *inventory.Inventory, register *homes.Register, pins *locality.Pins, f *fabric.Fabric,
) *Service {
	x := &index{homes: register, containers: containers}
	reported, _ := lru.New[string, struct{}](256) // fails only for a size below 1
	return &Service{
		engines: engines, homes: register, fabric: f, index: x, reported: reported,
		batches: batches{open: map[batchKey]*batch{}}, claims: claims{byName: map[string][]netip.Prefix{}},
		mover: mover{x, pins}, overlays: overlays{index: x, engines: engines, fabric: f},
	}
}

// Inspect describes a network, with its containers on all nodes. Call has the client's API version and query.
func (s *Service) Inspect(ctx context.Context, ref string, call engine.Call, client view.Standpoint) (string, error) {
	return s.homes.Describe(ctx, s.index.nameOf(ref), func() (string, error) { return s.describe(ctx, ref, call, client) })
}

func (s *Service) describe(ctx context.Context, ref string, call engine.Call, client view.Standpoint) (string, error) {
	n, err := s.index.find(ref)
	if err != nil {
		return "", err
	}
	if isOverlay(n[0]) { // The view may not show the network yet on a node that just got a container.
		for _, e := range view.EnginesOf(s.index.runningOn(n[0].Name)) {
			if homes.On(n, e) == nil {
				n = append(n, &view.Resource{
					Engine: e, Driver: overlayDriver, ID: n[0].ID, LocalID: n[0].LocalID, Labels: n[0].Labels,
				})
			}
		}
	}
	// Every node has the predefined networks, but only nodes with running containers can add to the answer.
	predefined := engine.IsPredefinedNetwork(n[0].Name)
	isClients := func(c *view.Resource) bool { return client.IsOn(c.Engine) && c.Engine.Healthy() }
	if own := slices.IndexFunc(n, isClients); own > 0 && predefined { // Only its subnet and gateway are of use there.
		n[0], n[own] = n[own], n[0]
	}
	asked := append(network{n[0]}, slices.DeleteFunc(n[1:].healthy(), func(c *view.Resource) bool {
		counts := c.Engine.Mirror.Counts()
		return counts.Running+counts.Paused == 0 && predefined
	})...)
	answers, err := fanout.Map(asked, view.Concurrency, func(c *view.Resource) (gjson.Result, error) {
		call := call
		call.Path = "/networks/" + c.LocalID
		return c.Engine.FetchObject(ctx, call)
	})
	// A node has an overlay network only while it has containers on it, so the first node may have just dropped it.
	// Any answer will do then.
	first := slices.IndexFunc(answers, gjson.Result.Exists)
	if first < 0 || first > 0 && predefined {
		return "", err
	}
	document := present(asked[first], answers[first].Raw)
	var members rawjson.Object
	for i, answer := range answers {
		for id, member := range answer.Get("Containers").ForEach {
			if member.IsObject() && !strings.HasPrefix(id.Str, "lb-") { // An "lb-" entry is a node's own endpoint.
				e := asked[i].Engine
				members.Set(e.Mirror.IDs.Public(id.Str), client.Sight(e, e.Mirror.Container(id.Str)).Member(n[0].Name, member))
			}
		}
	}
	document.Set("Containers", members.String())
	if document.Get("Services").IsObject() {
		// A verbose answer of Engine 28 lists containers here under the address "<nil>", which newer clients cannot
		// decode. Testcontainers then leaves its next container off the network, without a word.
		document.Edit("Services", func(services *rawjson.Object) { services.Delete("") })
	}
	return document.String(), nil
}

// present returns the description of a network without the changes that Shoal made to it, such as the new ID that
// it got in a move.
func present(c *view.Resource, description string) *rawjson.Object {
	document := rawjson.From(gjson.Parse(description))
	if c.ID != c.LocalID {
		document.Set("Id", rawjson.Encode(c.ID))
		document.Set("Created", rawjson.Encode(createdAt(c).Format(time.RFC3339Nano)))
		document.Edit("Labels", func(labels *rawjson.Object) { labels.Delete(label.NetworkID, label.NetworkCreated) })
	}
	hideRanges(&document)
	showAsked(c, &document)
	return &document
}

// createdAt returns when a network was made on its first node.
func createdAt(c *view.Resource) time.Time {
	created, err := time.Parse(time.RFC3339Nano, c.Labels[label.NetworkCreated])
	if err != nil || c.ID == c.LocalID {
		return gjson.Get(c.Summary, "Created").Time()
	}
	return created
}

// Remove removes a network.
func (s *Service) Remove(ctx context.Context, ref string) error {
	unlock, err := s.homes.Lock(ctx, s.index.nameOf(ref))
	if err != nil {
		return err
	}
	defer unlock()
	ctx = context.WithoutCancel(ctx)
	n, err := s.index.find(ref)
	if err != nil {
		return err
	}
	if s.fabric != nil && isOverlay(n[0]) {
		return s.overlays.remove(ctx, n)
	}
	for _, c := range n {
		err := view.Reachable(c.Engine, "network "+c.Name)
		if err != nil && c.Local && !engine.IsPredefinedNetwork(c.Name) {
			return err // A move has left a copy there, which would keep the name taken.
		}
	}
	for i, c := range n.healthy() {
		err := removeCopy(ctx, s.homes, c.Engine, c)
		// A network that spans nodes is gone from all of them once it is gone from the first.
		if err != nil && (i == 0 || c.Local) && (len(n) == 1 || !errdefs.IsNotFound(err)) {
			return err
		}
	}
	return nil
}

// removeCopy has e remove a copy of a network. The caller holds its name's lock.
func removeCopy(ctx context.Context, register *homes.Register, e *view.Engine, c *view.Resource) error {
	return register.Change(ctx, e, c.Name, "removed", func() error {
		_, err := e.Fetch(ctx, removeCall(c))
		if refusal, ok := errors.AsType[*engine.RefusalError](err); ok {
			refusal.Message = strings.ReplaceAll(refusal.Message, c.LocalID, c.ID)
		}
		return err
	})
}

// DropEndpoint passes on a forced disconnect for a container that no longer exists but may have left its endpoint
// behind. At most one engine has that endpoint, and the others refuse the call.
func (s *Service) DropEndpoint(ctx context.Context, ref, request string) error {
	n, err := s.index.find(ref)
	if err != nil {
		return err
	}
	dropped, err := fanout.Map(n, view.Concurrency, func(c *view.Resource) (bool, error) {
		err := view.Reachable(c.Engine, "network "+c.Name)
		if err == nil {
			call := engine.Call{Method: http.MethodPost, Path: "/networks/" + c.LocalID + "/disconnect"}
			_, err = c.Engine.Fetch(ctx, call.WithJSON(request))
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

func removeCall(c *view.Resource) engine.Call {
	return engine.Call{Method: http.MethodDelete, Path: "/networks/" + c.LocalID}
}

// LostWith returns the names of the overlay networks that would be lost if a node were removed.
func (s *Service) LostWith(e *view.Engine) []string {
	if s.fabric == nil || !s.fabric.EndsWith(e.ID) {
		return nil
	}
	isLocal := func(name string) bool { return !slices.ContainsFunc(s.index.copies(name), isOverlay) }
	return slices.DeleteFunc(s.homes.Names(), isLocal)
}
