package cluster

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/shoal-cluster/shoal/internal/agent"
	"github.com/shoal-cluster/shoal/internal/resource/homes"
	"github.com/shoal-cluster/shoal/internal/resource/images"
	"github.com/shoal-cluster/shoal/internal/resource/networks"
	"github.com/shoal-cluster/shoal/internal/resource/volumes"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/fanout"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
)

// removals checks that a node can be removed, and makes its removal last.
//
// A store that is restored from a backup lacks the removals that came after the backup. So some agents keep a
// sealed note of each removal, and the primary repeats any removal that its store does not have.
type removals struct {
	store    *store.Store
	engines  *view.Roster
	agents   *agent.Client
	images   *images.Service
	volumes  *volumes.Service
	networks *networks.Service

	lost sync.Map // the IDs of the nodes whose removal the store lacks
}

// maxNamed bounds each list in the refusal of a node's removal.
const maxNamed = 50

// check refuses to remove a node while that would lose data or break a fence.
func (r *removals) check(ctx context.Context, e *view.Engine) error {
	var only []string
	for kind, names := range map[string][]string{"volumes": r.onlyVolumes(e), "images": r.onlyImages(e)} {
		if len(names) > 0 {
			only = append(only, kind+": "+abridged(names))
		}
	}
	if slices.Sort(only); len(only) > 0 {
		return fault.Conflict("node %s has the only copy of these %s. Bring it back and save them with `shoal volume move` "+
			"or `shoal image warm`, or use --force to lose them", e.Name(), strings.Join(only, "; and of these "))
	}

	if lost := r.networks.LostWith(e); len(lost) > 0 {
		return fault.Conflict("node %s is the last manager of the overlay fabric, "+
			"and these networks would end with it: %s. "+
			"Bring it back, or use --force and then make them and their containers again", e.Name(), abridged(lost))
	}

	var fenced []string
	unguarded := false
	for _, task := range r.store.Tasks.OnNode(e.ID) {
		if task.Fenced && task.Running {
			fenced, unguarded = append(fenced, task.Name), unguarded || task.Unguarded
		}
	}
	if unguarded || len(fenced) > 0 && agent.HostAnswers(ctx, e.Status().Addr, agent.QuickProbes) {
		return fault.Conflict("the host of node %s may still run these fenced containers: %s. "+
			"Start its agent and drain it, or stop them there and use --force", e.Name(), abridged(fenced))
	}
	return nil
}

// onlyVolumes returns a node's local volumes but for caches. One of the same name on another node has other data.
func (r *removals) onlyVolumes(e *view.Engine) []string {
	register := r.volumes.Homes
	return slices.DeleteFunc(register.Names(), func(name string) bool {
		volume := homes.On(register.Copies(name), e)
		return volume == nil || !volume.Local || homes.IsCache(volume)
	})
}

// onlyImages returns the images of a node that neither a healthy node nor a registry is known to have.
func (r *removals) onlyImages(e *view.Engine) (names []string) {
	for _, image := range e.Mirror.Images() {
		if r.images.Catalog.HasOtherCopy(r.images.Catalog.Key(image), e.ID) {
			continue
		}
		tags := r.store.Tags.OfImage(image.Fingerprint)
		inRegistry := func(i store.TaggedImage) bool { return i.Fingerprint == image.Fingerprint && i.InRegistry }
		if slices.ContainsFunc(tags, func(tag store.Tag) bool { return slices.ContainsFunc(tag.Images, inRegistry) }) {
			continue
		}
		for _, tag := range tags {
			names = append(names, tag.Name)
		}
		if names = append(names, image.Tags...); len(tags)+len(image.Tags) == 0 {
			names = append(names, fmt.Sprintf("%.12s", strings.TrimPrefix(image.ID, "sha256:")))
		}
	}
	if e.Status().State != view.Pending || len(e.Mirror.Images()) > 0 {
		return names
	}
	// This manager has never read the node, so it may have any image that no other node has.
	nowhereElse := func(i store.TaggedImage) bool {
		return !i.InRegistry && !r.images.Catalog.HasOtherCopy(i.Fingerprint, e.ID)
	}
	for _, tag := range r.store.Tags.All() {
		if slices.ContainsFunc(tag.Images, nowhereElse) {
			names = append(names, tag.Name)
		}
	}
	return names
}

func abridged(names []string) string {
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	if len(names) > maxNamed {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:maxNamed], ", "), len(names)-maxNamed)
	}
	return strings.Join(names, ", ")
}

// removalKeepers is how many agents are told of a removal.
const removalKeepers = 16

// keepers returns the nodes to tell of a removal. They are the oldest, which an old backup knows too.
func (r *removals) keepers() []*view.Engine {
	seniority := r.store.Nodes.Seniority
	healthy := slices.SortedFunc(slices.Values(r.engines.Healthy()), func(a, b *view.Engine) int {
		return cmp.Compare(seniority(a.ID), seniority(b.ID))
	})
	return healthy[:min(len(healthy), removalKeepers)]
}

func (r *removals) announce(ctx context.Context, keepers []*view.Engine, id string) {
	ctx, cancel := context.WithTimeout(ctx, agentTimeout)
	defer cancel()
	_ = fanout.Each(keepers, removalKeepers, func(e *view.Engine) error { // It is enough that one has heard.
		return r.agents.TellRemoval(ctx, e.ID, e.Status().Addr, id)
	})
}

// note takes the removals that an agent has kept.
func (r *removals) note(ids []string) {
	for _, id := range ids {
		if !r.store.Nodes.Removed(id) {
			r.lost.Store(id, true)
		}
	}
}

// finish repeats the removals that the store has lost, and completes those that an
// earlier primary began. What fails is tried again in the next round.
func (r *removals) finish(ctx context.Context) {
	for key := range r.lost.Range {
		id := key.(string)
		// A manager of the restored cluster stays: its operator has added it since.
		if r.store.Nodes.Removed(id) || r.store.Raft.IsManager(id) || r.store.Nodes.Ban(ctx, id) == nil {
			r.lost.Delete(id)
		}
	}
	_ = r.store.Managers.DismissRemoved(ctx)
}
