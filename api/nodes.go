package api

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/swarm"

	"github.com/shoal-cluster/shoal/cluster"
	"github.com/shoal-cluster/shoal/internal/manager/leadership"
	"github.com/shoal-cluster/shoal/internal/observe/report"
	"github.com/shoal-cluster/shoal/internal/observe/status"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/store/raftlog"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/view/inventory"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/human"
	"github.com/shoal-cluster/shoal/internal/wire/trail"
)

// nodeHandlers serve `docker node`.
type nodeHandlers struct {
	cluster *cluster.Cluster
}

func (h nodeHandlers) list(w http.ResponseWriter, _ *request, args filters.Args) error {
	if err := args.Validate(inventory.FilterKeys("id", "name", "label", "node.label", "role", "membership")); err != nil {
		return err
	}
	nodes := slices.DeleteFunc(h.swarmNodes(), func(n swarm.Node) bool { return !selectsNode(args, n) })
	return writeValue(w, http.StatusOK, nodes, nil)
}

func selectsNode(args filters.Args, n swarm.Node) bool {
	return args.FuzzyMatch("id", n.ID) && args.FuzzyMatch("name", n.Description.Hostname) &&
		args.MatchKVList("label", n.Description.Engine.Labels) && args.MatchKVList("node.label", n.Spec.Labels) &&
		args.ExactMatch("role", string(n.Spec.Role)) && args.ExactMatch("membership", "accepted")
}

type nodeHandler func(http.ResponseWriter, *request, swarm.Node) error

// withNode finds a node by its ID, its name, or the beginning of its ID.
func (h nodeHandlers) withNode(handle nodeHandler) handler {
	return func(w http.ResponseWriter, r *request) error {
		ref, nodes := r.vars["id"], h.swarmNodes()
		for _, matches := range []func(swarm.Node) bool{
			func(n swarm.Node) bool { return n.ID == ref },
			func(n swarm.Node) bool { return n.Description.Hostname == ref },
			func(n swarm.Node) bool { return strings.HasPrefix(n.ID, ref) },
		} {
			switch found := slices.DeleteFunc(slices.Clone(nodes), func(n swarm.Node) bool { return !matches(n) }); {
			case len(found) == 1:
				err := handle(w, r, found[0])
				if !errors.Is(err, raftlog.ErrNotPrimary) { // The trail would prevent a retry at the next primary.
					trail.Visit(r.Context(), found[0].Description.Hostname)
				}
				return err
			case len(found) > 1:
				return fault.Invalid("node %s is ambiguous (%d matches found): use its ID", ref, len(found))
			}
		}
		return fault.NotFound("node %s not found", ref)
	}
}

func (nodeHandlers) inspect(w http.ResponseWriter, _ *request, n swarm.Node) error {
	return writeValue(w, http.StatusOK, n, nil)
}

func (h nodeHandlers) update(_ http.ResponseWriter, r *request, n swarm.Node) error {
	version, err := strconv.ParseUint(r.query("version"), 10, 64)
	if err != nil {
		return fault.Invalid("invalid node version '%s': give the Version.Index that an inspect shows", r.query("version"))
	}
	body, err := readStored(r)
	if err != nil {
		return err
	}
	var spec swarm.NodeSpec
	roles := []swarm.NodeRole{swarm.NodeRoleWorker, swarm.NodeRoleManager}
	switch err := json.Unmarshal(body, &spec); {
	case err != nil:
		return fault.Invalid("invalid JSON: %v", err)
	case spec.Role != "" && spec.Role != n.Spec.Role && (n.ManagerStatus != nil || !slices.Contains(roles, spec.Role)):
		return fault.Invalid("a node's role is the command that it runs: " +
			"`shoal manage \"$(shoal token --manager)\"` makes a manager, and `docker node rm` removes one")
	case spec.Name != "" && spec.Name != n.Description.Hostname:
		return fault.Invalid("a node's name is its engine's host name: change that")
	}
	return h.cluster.UpdateNode(r.Context(), store.Settings{
		NodeID: n.ID, Availability: store.Availability(spec.Availability), Labels: spec.Labels, Version: version,
		Promoted: cmp.Or(spec.Role, n.Spec.Role) == swarm.NodeRoleManager && n.ManagerStatus == nil,
	})
}

func (h nodeHandlers) remove(_ http.ResponseWriter, r *request, n swarm.Node) error {
	return h.cluster.RemoveNode(r.Context(), n.ID, r.flag("force"))
}

// swarmNodes presents the nodes as Swarm mode would. A manager without an engine is listed
// only if there are several managers, because only then can it be removed.
func (h nodeHandlers) swarmNodes() []swarm.Node {
	nodes, held := []swarm.Node{}, map[string][]report.Held{}
	for _, h := range h.cluster.Status.Held() {
		held[h.Node] = append(held[h.Node], h)
	}
	for _, n := range h.cluster.Status.Nodes() {
		nodes = append(nodes, swarmNode(n, h.cluster.Store.Nodes.Settings(n.ID), held[n.Name]))
	}
	managers := h.cluster.Leadership.Managers()
	for _, m := range managers {
		i := slices.IndexFunc(nodes, func(n swarm.Node) bool { return n.ID == m.ID })
		if i < 0 && len(managers) > 1 {
			i, nodes = len(nodes), append(nodes, enginelessNode(m))
		}
		if i >= 0 {
			nodes[i].Spec.Role, nodes[i].ManagerStatus = swarm.NodeRoleManager, managerStatus(m)
		}
	}
	return nodes
}

func swarmNode(n status.Node, settings store.Settings, held []report.Held) swarm.Node {
	presented := swarm.Node{
		ID:   n.ID,
		Meta: swarm.Meta{Version: swarm.Version{Index: settings.Version}, UpdatedAt: n.UpdatedAt},
		Spec: swarm.NodeSpec{
			Annotations:  swarm.Annotations{Labels: settings.Labels},
			Role:         swarm.NodeRoleWorker,
			Availability: swarm.NodeAvailability(settings.Availability),
		},
		Description: swarm.NodeDescription{
			Hostname:  n.Name,
			Resources: swarm.Resources{NanoCPUs: int64(n.CPUs) * 1e9, MemoryBytes: n.Memory},
			Engine:    swarm.EngineDescription{EngineVersion: human.Printable(n.Version), Labels: n.OwnLabels},
		},
		Status: swarm.NodeStatus{State: swarm.NodeStateReady, Addr: hostOf(n.Addr)},
	}
	if settings.Promoted {
		presented.Spec.Role = swarm.NodeRoleManager
	}
	if presented.Spec.Labels == nil {
		presented.Spec.Labels = map[string]string{}
	}
	if len(n.Platforms) > 0 {
		presented.Description.Platform = swarm.Platform{OS: n.Platforms[0].OS, Architecture: n.Platforms[0].Architecture}
	}
	var remarks []string
	if n.State != view.Healthy {
		presented.Status.State = swarm.NodeStateUnknown
		if n.Err != nil {
			presented.Status.State, remarks = swarm.NodeStateDown, []string{n.Err.Error()}
		}
	}
	if n.State != view.Healthy || settings.Availability == store.Drained {
		for _, h := range held {
			remarks = append(remarks, fmt.Sprintf("%s stays: %s", h.Container, h.Reason))
		}
	}
	presented.Status.Message = human.Printable(strings.Join(remarks, "; "))
	return presented
}

func enginelessNode(m leadership.Manager) swarm.Node {
	n := swarm.Node{
		ID:          m.ID,
		Spec:        swarm.NodeSpec{Availability: swarm.NodeAvailabilityDrain},
		Description: swarm.NodeDescription{Hostname: human.Printable(cmp.Or(m.Name, m.ID))},
		Status: swarm.NodeStatus{
			State: swarm.NodeStateReady, Message: "a manager that offers no engine", Addr: hostOf(m.Addr),
		},
	}
	if m.Silent {
		n.Status.State = swarm.NodeStateDown
	}
	return n
}

func managerStatus(m leadership.Manager) *swarm.ManagerStatus {
	status := &swarm.ManagerStatus{Leader: m.Primary, Addr: m.Addr, Reachability: swarm.ReachabilityReachable}
	switch {
	case m.Silent:
		status.Reachability = swarm.ReachabilityUnreachable
	case !m.Voter:
		status.Reachability = swarm.ReachabilityUnknown
	}
	return status
}

func hostOf(addr string) string {
	host, _, _ := net.SplitHostPort(addr) // A malformed address gives an empty host.
	return host
}
