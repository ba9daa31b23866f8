package status

import (
	"cmp"
	"slices"

	"github.com/shoal-cluster/shoal/internal/observe/report"
	"github.com/shoal-cluster/shoal/internal/placement/spec"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/label"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// Held returns the containers that should have moved and have not, or that could not move if they had to,
// each with the reason.
func (r *Reporter) Held() []report.Held {
	held, rescheduler := []report.Held{}, r.Rescheduler()
	for _, task := range r.Store.Tasks.All() {
		e, reason := r.Engines.ByID(task.NodeID), task.PinReason
		due := e == nil || !e.Healthy() || r.isDrained(e)
		if rescheduler != nil || due {
			reason = cmp.Or(rescheduler.Problem(task), reason)
		}
		if due || reason != "" {
			known, _ := r.Store.Nodes.Get(task.NodeID)
			held = append(held, report.Held{
				Container: task.Name, Node: cmp.Or(known.Name, task.NodeID), Reason: cmp.Or(reason, "it is about to move"),
			})
		}
	}
	for c, reason := range r.withoutTask() {
		held = append(held, report.Held{Container: c.Name, Node: c.Engine.Name(), Reason: reason})
	}
	slices.SortFunc(held, func(a, b report.Held) int {
		return cmp.Or(cmp.Compare(a.Node, b.Node), cmp.Compare(a.Container, b.Container))
	})
	return held
}

func (r *Reporter) isDrained(e *view.Engine) bool {
	return r.Store.Nodes.Settings(e.ID).Availability == store.Drained
}

// withoutTask returns the containers that have no task although they are on a drained node or ask for one.
func (r *Reporter) withoutTask() map[*view.Container]string {
	reasons := map[*view.Container]string{}
	note := func(c *view.Container, reason string) {
		if _, isTask := r.Store.Tasks.ByContainer(c.ID); !isTask && !c.Superseded() && !r.Mover.Hidden.Hides(c) {
			reasons[c] = reason
		}
	}
	for _, e := range r.Engines.All() {
		if !r.isDrained(e) {
			continue
		}
		for _, c := range e.Mirror.Containers() {
			if !c.State.Ended() {
				note(c, "it has no reschedule policy (`shoal adopt` gives it one)")
			}
		}
	}
	for _, c := range r.Containers.Inventory.Labelled(label.Reschedule, rawjson.Encode([]string{spec.OnNodeFailure})) {
		if c.Labels[label.Replaces] == "" || c.HasStarted() {
			note(c, "it asks to be rescheduled, but no manager has recorded it (`shoal adopt` does)")
		}
	}
	return reasons
}
