package cluster

import (
	"fmt"
	"slices"

	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/scheduler/node"
)

// followersOf returns the tasks that need a task beside them, directly or not, and can move.
func (c *Cluster) followersOf(task store.Task) []store.Task {
	tasks := c.config.Store.Tasks()
	group, seen := []store.Task{task}, map[string]bool{task.SwarmID: true}
	for i := 0; i < len(group); i++ {
		for _, other := range tasks {
			if slices.Contains(other.Needs, group[i].SwarmID) && other.Anchor == "" && !seen[other.SwarmID] {
				group, seen[other.SwarmID] = append(group, other), true
			}
		}
	}
	return group[1:]
}

// needsOfFollowers returns what a task's new node must offer for its dependents to follow it.
func (c *Cluster) needsOfFollowers(task store.Task) (needs []node.Requirement, err error) {
	followers := c.followersOf(task)
	if len(followers) == 0 {
		return nil, nil
	}
	own, err := c.demandsOf(task)
	if err != nil {
		return nil, err
	}
	total := own.Resources
	for _, follower := range followers {
		req, err := c.demandsOf(follower)
		if err != nil {
			return nil, err
		}
		total.Memory += req.Resources.Memory
		total.NanoCPUs += req.Resources.NanoCPUs
		needs = append(needs, node.Requirement{
			Unmet: fmt.Sprintf("did not meet the constraints of its dependent %s", follower.Name),
			Met: func(n *node.Node) bool {
				return !breaks(req.Constraints, n.MeetsConstraint) && !breaks(req.Whitelists, n.MeetsWhitelist)
			},
		})
	}
	if total == own.Resources {
		return needs, nil
	}
	return append(needs, node.Requirement{Unmet: "had no room for its dependents too", Transient: true, Met: func(n *node.Node) bool {
		free := n.Free()
		return total.Memory <= max(free.Memory, 0) && total.NanoCPUs <= max(free.NanoCPUs, 0)
	}}), nil
}
