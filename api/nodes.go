package api

import (
	"cmp"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/swarm"
	"github.com/gorilla/mux"

	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/view/inventory"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
	"github.com/shoal-cluster/shoal/internal/wire/trail"
)

// nodeRoutes are Swarm mode's, so that `docker node` administers a cluster.
func (s *server) nodeRoutes() []route {
	return []route{
		{get, "/nodes", s.listNodes},
		{get, "/nodes/{id}", s.onNode(inspectNode)},
		{post, "/nodes/{id}/update", s.onNode(s.updateNode)},
		{del, "/nodes/{id}", s.onNode(s.removeNode)},
	}
}

func (s *server) listNodes(w http.ResponseWriter, r *http.Request) error {
	args, err := filtersOf(r)
	if err != nil {
		return err
	}
	if err := args.Validate(inventory.FilterKeys("id", "name", "label", "node.label", "role", "membership")); err != nil {
		return err
	}
	nodes := slices.DeleteFunc(s.swarmNodes(), func(n swarm.Node) bool { return !selectsNode(args, n) })
	return writeJSON(w, http.StatusOK, rawjson.Encode(nodes))
}

func selectsNode(args filters.Args, n swarm.Node) bool {
	return args.FuzzyMatch("id", n.ID) && args.FuzzyMatch("name", n.Description.Hostname) &&
		args.MatchKVList("label", n.Description.Engine.Labels) && args.MatchKVList("node.label", n.Spec.Labels) &&
		args.ExactMatch("role", string(n.Spec.Role)) && args.ExactMatch("membership", "accepted")
}

type nodeHandler func(http.ResponseWriter, *http.Request, swarm.Node) error

// onNode finds a node by its ID, its name, or the beginning of its ID.
func (s *server) onNode(handle nodeHandler) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		ref, nodes := mux.Vars(r)["id"], s.swarmNodes()
		for _, matches := range []func(swarm.Node) bool{
			func(n swarm.Node) bool { return n.ID == ref },
			func(n swarm.Node) bool { return n.Description.Hostname == ref },
			func(n swarm.Node) bool { return strings.HasPrefix(n.ID, ref) },
		} {
			switch found := slices.DeleteFunc(slices.Clone(nodes), func(n swarm.Node) bool { return !matches(n) }); {
			case len(found) == 1:
				err := handle(w, r, found[0])
				if !errors.Is(err, store.ErrNotPrimary) { // A visit would keep the request from the next primary.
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

func inspectNode(w http.ResponseWriter, _ *http.Request, n swarm.Node) error {
	return writeJSON(w, http.StatusOK, rawjson.Encode(n))
}

func (s *server) updateNode(w http.ResponseWriter, r *http.Request, n swarm.Node) error {
	version, err := strconv.ParseUint(query(r, "version"), 10, 64)
	if err != nil {
		return fault.Invalid("invalid node version '%s': give the Version.Index that an inspect shows", query(r, "version"))
	}
	body, err := readStored(w, r)
	if err != nil {
		return err
	}
	var spec swarm.NodeSpec
	roles := []swarm.NodeRole{swarm.NodeRoleWorker, swarm.NodeRoleManager}
	switch err := json.Unmarshal(body, &spec); {
	case err != nil:
		return fault.Invalid("invalid JSON: %v", err)
	case spec.Role != "" && spec.Role != n.Spec.Role && (n.ManagerStatus != nil || !slices.Contains(roles, spec.Role)):
		return fault.Invalid("a node's role is the command that it runs: `shoal manage \"$(shoal token --manager)\"` makes a manager, " +
			"and `docker node rm` removes one")
	case spec.Name != "" && spec.Name != n.Description.Hostname:
		return fault.Invalid("a node's name is its engine's host name: change that")
	}
	return s.cluster.UpdateNode(r.Context(), store.Settings{
		NodeID: n.ID, Availability: store.Availability(spec.Availability), Labels: spec.Labels, Version: version,
		Promoted: cmp.Or(spec.Role, n.Spec.Role) == swarm.NodeRoleManager && n.ManagerStatus == nil,
	})
}

func (s *server) removeNode(_ http.ResponseWriter, r *http.Request, n swarm.Node) error {
	return s.cluster.RemoveNode(r.Context(), n.ID, flag(r, "force"))
}
