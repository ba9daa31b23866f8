package chaos

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/docker/docker/api/types/events"

	"github.com/shoal-cluster/shoal/internal/agent/fence"
	"github.com/shoal-cluster/shoal/internal/wire/human"
)

const (
	forever = time.Duration(math.MaxInt64)
	// killMargin is what a fence allows for an agent to notice, and for its engine to kill.
	killMargin = 3 * time.Second
	// noticeTime is ample for the primary to record that an agent is gone or hangs.
	noticeTime = 7 * time.Second
)

// A span is a stretch of a container's life.
type span struct {
	Container
	from, to time.Duration
}

// spans returns, in order, a span from each event of one kind to that container's next exit or removal. A
// crash of the engine also ends a span, since its containers die with no event and its last events may be lost.
func (h History) spans(opener events.Action) (spans []span) {
	open := map[string]int{} // the index in spans, by container ID
	for _, e := range h.Events {
		i, isOpen := open[e.ID]
		switch {
		case e.Action == opener:
			open[e.ID] = len(spans)
			spans = append(spans, span{e.Container, e.At, h.nextCrash(e.Node, e.At)})
		case isOpen && (e.Action == events.ActionDie || e.Action == events.ActionDestroy):
			spans[i].to = min(spans[i].to, e.At)
		}
	}
	return spans
}

func (h History) nextCrash(node string, after time.Duration) time.Duration {
	for _, f := range h.Faults {
		if f.Kind == KillEngine && f.Host == node && f.Injected >= after {
			return f.Injected
		}
	}
	return forever
}

// checkPlacements adds up, at each create, what the node's containers hold. Only a container's
// first run counts, wherever it moves, since starting one that has exited may overbook by design.
func checkPlacements(h History, capacity map[string]int64) (violations []Violation) {
	placements := slices.DeleteFunc(h.spans(events.ActionCreate), func(s span) bool { return s.HasRun })
	for i, placed := range placements {
		var holders []Container
		var reserved int64
		for _, other := range placements[:i+1] {
			if other.Node == placed.Node && other.to > placed.from {
				holders, reserved = append(holders, other.Container), reserved+other.Memory
			}
		}
		if reserved > capacity[placed.Node] {
			detail := fmt.Sprintf("at %s, %v brought its node to %s of %s",
				stamp(placed.from), placed.Container, human.Bytes(reserved), human.Bytes(capacity[placed.Node]))
			violations = append(violations, Violation{NoOverbooking, detail, holders})
		}
	}
	return violations
}

// checkFences finds copies that ran together, unless the older one's host was cut off before the
// primary could know that its agent had failed.
func checkFences(h History) (violations []Violation) {
	firstSeen := map[string]time.Duration{}
	for _, e := range h.Events {
		if _, seen := firstSeen[e.ID]; !seen {
			firstSeen[e.ID] = e.At
		}
	}
	runs := h.spans(events.ActionStart)
	for _, old := range runs {
		for _, replacement := range runs {
			if !old.Fenced || replacement.SwarmID != old.SwarmID || firstSeen[replacement.ID] <= firstSeen[old.ID] {
				continue
			}
			if at := h.nextGuarded(old.Node, max(old.from, replacement.from)); at < min(old.to, replacement.to) {
				detail := fmt.Sprintf("at %s, both %v and %v ran", stamp(at), old.Container, replacement.Container)
				violations = append(violations, Violation{NoOverlap, detail, []Container{old.Container, replacement.Container}})
			}
		}
	}
	return violations
}

// nextGuarded returns the first moment, from a given one, at which a node's fence must hold.
func (h History) nextGuarded(node string, at time.Duration) time.Duration {
	for _, f := range h.Faults {
		if f.Host != node || f.Began > at {
			continue
		}
		until := f.Ended + killMargin
		switch f.Kind {
		case KillAgent: // the next agent gives the containers that it finds running a new lease
			until += fence.Lease
		case PauseAgent:
		case PauseEngine: // its agent kills, but the engine reports that only when it resumes
		default:
			continue
		}
		if f.Kind != PauseEngine && h.wasNoticed(f) {
			continue
		}
		if slices.ContainsFunc(h.Faults, func(cut Fault) bool {
			return cut.Kind == CutNode && cut.Host == node && cut.Began < until && cut.Ended > f.Began
		}) {
			at = max(at, until)
		}
	}
	return at
}

// wasNoticed reports whether an agent's fault lasted long enough for the primary to record it,
// with nothing else wrong on that host or with any manager.
func (h History) wasNoticed(f Fault) bool {
	noticed := f.Injected + noticeTime
	return f.Ended > noticed && !slices.ContainsFunc(h.Faults, func(other Fault) bool {
		elsewhere := other.Host != f.Host &&
			slices.Contains([]Kind{KillAgent, PauseAgent, KillEngine, PauseEngine, CutNode}, other.Kind)
		return other != f && !elsewhere && other.Began < noticed && other.Ended+noticeTime > f.Began
	})
}
