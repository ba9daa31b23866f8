package ledger

import (
	"slices"
	"time"

	"github.com/shoal-cluster/shoal/internal/wire/label"
)

// Compose recreates a container by creating its successor first, and then removing it. On one engine that
// always works, so here the successor must not be refused for the room or the ports of its predecessor.

// ProjectMember is a container of a Compose project.
type ProjectMember struct {
	Ref
	Labels  map[string]string
	Created time.Time
}

// slot is one replica of one service. A container and its successor have the same slot.
type slot struct{ service, number, oneOff string }

func slotOf(labels map[string]string) slot {
	return slot{labels[label.ComposeService], labels[label.ComposeNumber], labels[label.ComposeOneOff]}
}

// isSuccessor looks only at whether the label is set, as its value varies with the version of Compose.
func isSuccessor(labels map[string]string) bool { return labels[label.ComposeReplace] != "" }

func oldestBySlot(project []ProjectMember) map[slot]ProjectMember {
	oldest := map[slot]ProjectMember{}
	for _, c := range project {
		if other, found := oldest[slotOf(c.Labels)]; !found || c.Created.Before(other.Created) {
			oldest[slotOf(c.Labels)] = c
		}
	}
	return oldest
}

// Predecessor returns the container that Compose is about to replace by one with these labels.
func (l *Ledger) Predecessor(labels map[string]string) (predecessor Ref, found bool) {
	if !isSuccessor(labels) {
		return Ref{}, false
	}
	oldest, found := oldestBySlot(l.directory.Project(labels[label.ComposeProject]))[slotOf(labels)]
	return oldest.Ref, found
}

// outgoing returns the containers that an order does not compete with: its original, its predecessor, and
// the others of its project that have a successor, since Compose recreates several at once.
// The caller holds l.mu.
func (l *Ledger) outgoing(order Order) (outgoing []Ref) {
	if order.Original.ID != "" {
		outgoing = append(outgoing, order.Original.Ref)
	}
	name := order.Labels[label.ComposeProject]
	if name == "" {
		return outgoing
	}
	project := l.directory.Project(name)
	oldest := oldestBySlot(project)
	addPredecessorOf := func(successor string, labels map[string]string) {
		old, found := oldest[slotOf(labels)]
		added := func(c Ref) bool { return c.ID == old.ID }
		if found && isSuccessor(labels) && old.Name != successor && !slices.ContainsFunc(outgoing, added) {
			outgoing = append(outgoing, old.Ref)
		}
	}
	addPredecessorOf("", order.Labels)
	for _, c := range project {
		addPredecessorOf(c.Name, c.Labels)
	}
	for _, c := range l.claims {
		if c.reservation != nil && c.reservation.Labels[label.ComposeProject] == name {
			addPredecessorOf(c.name, c.reservation.Labels)
		}
	}
	return outgoing
}
