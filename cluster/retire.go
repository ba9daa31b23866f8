package cluster

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/shoal-cluster/shoal/internal/agent"
	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/resource/homes"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
)

// maxNamed bounds each list in the refusal of a node's removal.
const maxNamed = 50

// checkRetirement refuses to remove a node while that would lose data or break a fence.
func (c *Cluster) checkRetirement(ctx context.Context, e *engine.Engine) error {
	var only []string
	for kind, names := range map[string][]string{"volumes": c.onlyVolumes(e), "images": c.onlyImages(e)} {
		if len(names) > 0 {
			only = append(only, kind+": "+abridged(names))
		}
	}
	if slices.Sort(only); len(only) > 0 {
		return fault.Conflict("node %s has the only copy of these %s. Bring it back and save them with `shoal volume move` "+
			"or `shoal image warm`, or use --force to lose them", e.Name(), strings.Join(only, "; and of these "))
	}

	if lost := c.networks.LostWith(e); len(lost) > 0 {
		return fault.Conflict("node %s is the last manager of the overlay fabric, and these networks would end with it: %s. "+
			"Bring it back, or use --force and then make them and their containers again", e.Name(), abridged(lost))
	}

	var fenced []string
	unguarded := false
	for _, task := range c.config.Store.TasksOn(e.ID) {
		if task.Fenced && task.Running {
			fenced, unguarded = append(fenced, task.Name), unguarded || task.Unguarded
		}
	}
	if unguarded || len(fenced) > 0 && agent.HostAnswers(ctx, e.Status().Addr, agent.WitnessProbes) {
		return fault.Conflict("the host of node %s may still run these fenced containers: %s. "+
			"Start its agent and drain it, or stop them there and use --force", e.Name(), abridged(fenced))
	}
	return nil
}

// onlyVolumes returns a node's local volumes. One of the same name on another node has other data.
func (c *Cluster) onlyVolumes(e *engine.Engine) []string {
	register := c.homes[engine.Volume]
	return slices.DeleteFunc(register.Names(), func(name string) bool {
		volume := homes.On(register.Copies(name), e)
		return volume == nil || !volume.Local
	})
}

// onlyImages returns the images of a node that neither a healthy node nor a registry is known to have.
func (c *Cluster) onlyImages(e *engine.Engine) (names []string) {
	for _, image := range e.Images() {
		if c.images.HasSpare(c.images.Key(image), e.ID) {
			continue
		}
		tags := c.config.Store.TagsOf(image.Fingerprint)
		if slices.ContainsFunc(tags, func(tag store.Tag) bool {
			return slices.ContainsFunc(tag.Images, func(i store.TaggedImage) bool { return i.Fingerprint == image.Fingerprint && i.InRegistry })
		}) {
			continue
		}
		for _, tag := range tags {
			names = append(names, tag.Name)
		}
		if names = append(names, image.Tags...); len(tags)+len(image.Tags) == 0 {
			names = append(names, fmt.Sprintf("%.12s", strings.TrimPrefix(image.ID, "sha256:")))
		}
	}
	if e.Status().State != engine.Pending || len(e.Images()) > 0 {
		return names
	}
	// This manager has never read the node, which may have whatever no other has.
	for _, tag := range c.config.Store.Tags() {
		if slices.ContainsFunc(tag.Images, func(i store.TaggedImage) bool { return !i.InRegistry && !c.images.HasSpare(i.Fingerprint, e.ID) }) {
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
