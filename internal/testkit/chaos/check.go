package chaos

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/shoal-cluster/shoal/internal/wire/human"
)

// Invariant is a promise that holds whatever fails.
type Invariant string

// These are all that [Check] checks.
const (
	ExactlyOnce   Invariant = "a container exists exactly once"
	StaysRemoved  Invariant = "a removed container stays removed"
	UniqueNames   Invariant = "no name is held twice"
	NoOverbooking Invariant = "no placement overbooks a node"
	NoOverlap     Invariant = "a fenced container never runs twice"
	Released      Invariant = "every reservation is released"
	Agreement     Invariant = "all managers agree"
	KeepsID       Invariant = "a container keeps its ID"
	OneVolume     Invariant = "a volume exists exactly once"
	KeepsFiles    Invariant = "what was written can be read"
	ClearedUp     Invariant = "every move is cleared up"
)

// A Violation is a broken promise.
type Violation struct {
	Invariant Invariant
	Detail    string
	// Suspects are the containers whose history explains it.
	Suspects []Container
}

func (v Violation) String() string { return fmt.Sprintf("broken: %s: %s", v.Invariant, v.Detail) }

// Check judges a run by its history and the state that it came to rest in.
func Check(h History, s State) []Violation {
	return slices.Concat(
		checkCopies(s), checkAcknowledged(h, s), checkRemoved(h, s), checkNames(s),
		checkPlacements(h, s.Capacity), checkFences(h), checkReservations(s), checkAgreement(s),
		checkIDs(h, s), checkVolumes(s), checkFiles(h, s), checkMoves(s))
}

// current leaves out the leftovers of moves, as long as they are stopped.
func (s State) current() (containers []Container) {
	for _, c := range s.Containers {
		if c.Running || !c.superseded() {
			containers = append(containers, c.Container)
		}
	}
	return containers
}

func bySwarmID(c Container) string { return c.SwarmID }

func group[T any](all []T, key func(T) string) map[string][]T {
	groups := map[string][]T{}
	for _, each := range all {
		groups[key(each)] = append(groups[key(each)], each)
	}
	return groups
}

// clashes returns a violation for each key that several containers have.
func clashes(broken Invariant, containers []Container, key func(Container) string) (violations []Violation) {
	groups := group(containers, key)
	for _, k := range slices.Sorted(maps.Keys(groups)) {
		if holders := groups[k]; len(holders) > 1 {
			violations = append(violations, Violation{broken, fmt.Sprint("the engines have ", holders), holders})
		}
	}
	return violations
}

func checkCopies(s State) []Violation { return clashes(ExactlyOnce, s.current(), bySwarmID) }

func checkNames(s State) []Violation {
	return clashes(UniqueNames, s.current(), func(c Container) string { return c.Name })
}

// swarmIDsOf returns the Swarm IDs by the engines' IDs.
func swarmIDsOf(h History, s State) map[string]string {
	swarmIDs := map[string]string{}
	for _, e := range h.Events {
		swarmIDs[e.ID] = e.SwarmID
	}
	for _, c := range s.Containers { // a crash may have lost the container's create event
		swarmIDs[c.ID] = c.SwarmID
	}
	for _, c := range s.Listed { // and it may have moved since
		swarmIDs[c.ID] = cmp.Or(swarmIDs[c.ID], c.SwarmID)
	}
	return swarmIDs
}

// checkAcknowledged finds the containers that are gone though nobody can have removed them.
func checkAcknowledged(h History, s State) (violations []Violation) {
	swarmIDs, accountedFor := swarmIDsOf(h, s), map[string]bool{}
	for _, c := range s.current() {
		accountedFor[c.SwarmID] = accountedFor[c.SwarmID] || !c.superseded()
	}
	for _, op := range h.Ops {
		if op.Verb == Remove && op.Outcome != Refused {
			accountedFor[op.SwarmID] = true
		}
	}
	for _, op := range h.Ops {
		if op.Verb == Create && op.Outcome == Acknowledged && !accountedFor[swarmIDs[op.ID]] {
			lost := Container{ID: op.ID, SwarmID: swarmIDs[op.ID], Name: op.Name}
			violations = append(violations, Violation{
				ExactlyOnce, fmt.Sprint("no engine has what came of ", op), []Container{lost},
			})
		}
	}
	return violations
}

func checkRemoved(h History, s State) (violations []Violation) {
	copies := group(s.current(), bySwarmID)
	for _, op := range h.Ops {
		if back := copies[op.SwarmID]; op.Verb == Remove && op.Outcome == Acknowledged && len(back) > 0 {
			violations = append(violations, Violation{StaysRemoved, fmt.Sprintf("the engines have %v after %v", back, op), back})
		}
	}
	return violations
}

func checkReservations(s State) (violations []Violation) {
	reserved := map[string]int64{}
	for _, c := range s.Containers {
		if c.Running || c.Waiting {
			reserved[c.Node] += c.Memory
		}
	}
	for _, view := range s.Views {
		for _, node := range slices.Sorted(maps.Keys(view.Nodes)) {
			if got, want := view.Nodes[node].ReservedMemory, human.Bytes(reserved[node]); got != want {
				detail := fmt.Sprintf("%s has %s reserved on %s, whose containers hold %s", view.Manager, got, node, want)
				violations = append(violations, Violation{Invariant: Released, Detail: detail})
			}
		}
	}
	return violations
}

// checkAgreement compares each manager's view with the engines. Managers that match them also match each other.
func checkAgreement(s State) (violations []Violation) {
	disagree := func(format string, args ...any) {
		violations = append(violations, Violation{Invariant: Agreement, Detail: fmt.Sprintf(format, args...)})
	}
	roles := group(s.Views, func(v View) string { return v.Role })
	if primaries, replicas := len(roles["primary"]), len(roles["replica"]); primaries != 1 || replicas != len(s.Views)-1 {
		disagree("of %d managers, %d are primary and %d replicas", len(s.Views), primaries, replicas)
	}
	held := group(s.Containers, func(c Found) string { return c.Node })
	for _, view := range s.Views {
		if first := s.Views[0]; view.Primary != first.Primary {
			disagree("the primary is %s to %s, and %s to %s", first.Primary, first.Manager, view.Primary, view.Manager)
		}
		if len(view.Nodes) != len(s.Capacity) {
			disagree("%s knows %d nodes of %d", view.Manager, len(view.Nodes), len(s.Capacity))
		}
		for _, node := range slices.Sorted(maps.Keys(s.Capacity)) {
			if seen := view.Nodes[node]; seen.Status != "Healthy" || seen.Containers != len(held[node]) {
				disagree("to %s, %s is %q with %d containers, and it has %d",
					view.Manager, node, seen.Status, seen.Containers, len(held[node]))
			}
		}
	}
	return violations
}
