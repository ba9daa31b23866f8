package cluster

import (
	"slices"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/wire/label"
)

// slot is one replica of one of a Compose project's services. Compose recreates
// a replica by making its successor first, so for a while two containers share it.
type slot struct{ service, number, oneOff string }

func slotOf(labels map[string]string) slot {
	return slot{labels[label.ComposeService], labels[label.ComposeNumber], labels[label.ComposeOneOff]}
}

// isSuccessor looks only at whether the label is set: what it holds varies by version.
func isSuccessor(labels map[string]string) bool { return labels[label.ComposeReplace] != "" }

// incumbents returns the oldest of a project's containers in each slot.
func incumbents(project []*engine.Container) map[slot]*engine.Container {
	oldest := map[slot]*engine.Container{}
	for _, c := range project {
		if s := slotOf(c.Labels); oldest[s] == nil || c.Created.Before(oldest[s].Created) {
			oldest[s] = c
		}
	}
	return oldest
}

// forerunner returns the container that Compose is about to replace with one of
// these labels, or nil.
func (c *Cluster) forerunner(labels map[string]string) *engine.Container {
	if !isSuccessor(labels) {
		return nil
	}
	return incumbents(c.containers.Labelled(label.ComposeProject, labels[label.ComposeProject]))[slotOf(labels)]
}

// outgoing returns the containers that one with these labels does not compete
// with: the one that it replaces, if any, and those of its project that have a
// successor already, since Compose recreates several at once. The caller holds l.mu.
func (l *ledger) outgoing(labels map[string]string, instead *engine.Container) (outgoing []*engine.Container) {
	if instead != nil {
		outgoing = append(outgoing, instead)
	}
	name := labels[label.ComposeProject]
	if name == "" {
		return outgoing
	}
	project := l.containers.Labelled(label.ComposeProject, name)
	oldest := incumbents(project)
	succeeded := func(labels map[string]string, by string) {
		old := oldest[slotOf(labels)]
		if old != nil && isSuccessor(labels) && old.Name != by && !slices.ContainsFunc(outgoing, func(c *engine.Container) bool { return c.ID == old.ID }) {
			outgoing = append(outgoing, old)
		}
	}
	succeeded(labels, "")
	for _, c := range project {
		succeeded(c.Labels, c.Name)
	}
	for _, c := range l.claims {
		if c.holding != nil && c.holding.Labels[label.ComposeProject] == name {
			succeeded(c.holding.Labels, c.name)
		}
	}
	return outgoing
}
