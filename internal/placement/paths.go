package placement

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/placement/spec"
	"github.com/shoal-cluster/shoal/internal/resource/binds"
	"github.com/shoal-cluster/shoal/internal/resource/locality"
	"github.com/shoal-cluster/shoal/internal/wire/label"
	"github.com/shoal-cluster/shoal/scheduler/node"
)

// errPaths marks a request whose host paths are right on no node.
var errPaths = errors.New("no node has the host paths")

// pathNeeds holds a container to the nodes that have its devices, and the right files at its host paths.
// It also returns the check to run on the chosen node.
func (f *finder) pathNeeds(
	ctx context.Context, req *request, r *node.Request, volumePaths []string, past *history,
) (needs, checks []locality.Need, err error) {
	var uses []binds.Use
	for _, path := range req.spec.DeviceFiles() {
		uses = append(uses, binds.Use{Path: path, Access: binds.Own})
	}
	paths := append(req.spec.HostPaths(), volumePaths...)
	named := len(paths) > 0 && f.namesOneNode(r)
	for _, path := range paths {
		access := binds.Write
		switch {
		case req.spec.OnlyReads(path):
			access = binds.Read
		case req.replaces != nil: // A task moves only if its label says that it can do without that data.
			continue
		}
		if named {
			access = binds.Own
		}
		uses = append(uses, binds.Use{Path: path, Access: access})
	}
	if len(uses) == 0 {
		return nil, nil, nil
	}
	if past.paths == nil {
		past.paths = f.binds.NewSearch(req.dryRun)
	}
	needs, check, err := past.paths.Plan(ctx, uses)
	return needs, []locality.Need{check}, err
}

// namesOneNode reports whether a request's constraints leave it a single node. Its user has then said
// whose files are meant.
func (f *finder) namesOneNode(r *node.Request) bool {
	isHard := func(e node.Expression) bool { return !e.Soft() }
	if !slices.ContainsFunc(r.Constraints, isHard) && !slices.ContainsFunc(r.Whitelists, isHard) {
		return false
	}
	constraints := &node.Request{Constraints: r.Constraints, Whitelists: r.Whitelists}
	return len(allowed(f.ledger, constraints, f.engines.All())) == 1
}

// PlacedByPaths reports whether a container's node was chosen for the files at its host paths. That is not so
// for one that was made directly on an engine, one that names its node, and a replacement that can do without
// its data.
func (p *Placer) PlacedByPaths(c *engine.Container) bool {
	disposed := c.Labels[label.Replaces] != "" && c.Labels[label.Volumes] == label.Disposable
	if len(c.Binds) == 0 || c.Labels[label.SwarmID] == "" || disposed {
		return false
	}
	var directives spec.Directives
	_ = json.Unmarshal([]byte(c.Labels[label.Constraints]), &directives.Constraints) // Most have neither label.
	_ = json.Unmarshal([]byte(c.Labels[label.Whitelists]), &directives.Whitelists)
	r, err := parseExpressions(directives)
	return err != nil || !p.finder.namesOneNode(&r)
}
