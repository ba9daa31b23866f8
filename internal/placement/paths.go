package cluster

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/placement/spec"
	"github.com/shoal-cluster/shoal/internal/resource/binds"
	"github.com/shoal-cluster/shoal/internal/wire/label"
	"github.com/shoal-cluster/shoal/scheduler/node"
)

func (c *Cluster) newPathFinder() *binds.Finder {
	config := binds.Config{Engines: &c.engines, Containers: c.containers, Records: c.config.Store, PerNode: c.config.PerNodePaths}
	if c.config.Agents != nil { // a nil pointer would make an interface that is not nil
		config.Agents = c.config.Agents
	}
	return binds.NewFinder(config)
}

// tiePaths binds a job to the nodes that have the right files at its host paths, and its devices.
func (c *Cluster) tiePaths(ctx context.Context, job *creation, learnt *hindsight) error {
	uses := c.pathUses(job)
	if len(uses) == 0 {
		return nil
	}
	if learnt.paths == nil {
		learnt.paths = c.binds.NewSearch(job.dryRun)
	}
	ties, check, err := learnt.paths.Plan(ctx, uses)
	if err != nil {
		return err
	}
	// Of two preferences the earlier one stands, and a path's matters more than a group's.
	job.paths, job.ties, job.checks = learnt.paths, slices.Concat(ties, job.ties), append(job.checks, check)
	return nil
}

func (c *Cluster) pathUses(job *creation) (uses []binds.Use) {
	for _, path := range job.spec.DeviceFiles() {
		uses = append(uses, binds.Use{Path: path, Access: binds.Own})
	}
	named := len(job.hostPaths) > 0 && c.namesOneNode(job.request)
	for _, path := range job.hostPaths {
		access := binds.Write
		switch {
		case job.spec.OnlyReads(path):
			access = binds.Read
		case job.succession != nil: // it moves only if its label says that it can do without that data
			continue
		}
		if named {
			access = binds.Own
		}
		uses = append(uses, binds.Use{Path: path, Access: access})
	}
	return uses
}

// admitPaths refuses a start that would give a container an outdated copy of a host path. It
// passes those whose node was not chosen for its files: a container that was made directly on
// an engine, one that names its node, and a replacement that can do without its data.
func (c *Cluster) admitPaths(ctx context.Context, container *engine.Container) (release func(), err error) {
	labels := container.Labels
	disposed := labels[label.Replaces] != "" && labels[label.Volumes] == label.Disposable
	if len(container.Binds) == 0 || container.State.Running() || labels[label.SwarmID] == "" || disposed {
		return func() {}, nil
	}
	var directives spec.Directives
	_ = json.Unmarshal([]byte(labels[label.Constraints]), &directives.Constraints) // most have neither label
	_ = json.Unmarshal([]byte(labels[label.Whitelists]), &directives.Whitelists)
	if req, err := requestWith(directives); err == nil && c.namesOneNode(req) {
		return func() {}, nil
	}
	return c.binds.AdmitStart(ctx, container)
}

// namesOneNode reports whether a request's constraints leave it a single node. Its user
// has then said whose files are meant.
func (c *Cluster) namesOneNode(req *node.Request) bool {
	isHard := func(e node.Expression) bool { return !e.Soft() }
	if !slices.ContainsFunc(req.Constraints, isHard) && !slices.ContainsFunc(req.Whitelists, isHard) {
		return false
	}
	return len(c.ledger.allowed(&node.Request{Constraints: req.Constraints, Whitelists: req.Whitelists}, c.engines.All())) == 1
}
