package chaos

import (
	"fmt"
	"maps"
	"slices"
)

// checkIDs finds the containers that clients are not shown under the ID that their create returned.
func checkIDs(h History, s State) (violations []Violation) {
	swarmIDs, copies := swarmIDsOf(h, s), group(s.current(), bySwarmID)
	listed := group(slices.DeleteFunc(slices.Clone(s.Listed), Container.superseded), bySwarmID)
	for _, op := range h.Ops {
		swarmID := swarmIDs[op.ID]
		if op.Verb != Create || op.Outcome != Acknowledged || len(copies[swarmID]) != 1 {
			continue
		}
		if shown := listed[swarmID]; len(shown) != 1 || shown[0].ID != op.ID {
			detail := fmt.Sprintf("the list has %v after %v", shown, op)
			violations = append(violations, Violation{KeepsID, detail, copies[swarmID]})
		}
	}
	return violations
}

func byName(v Volume) string { return v.Name }

func checkVolumes(s State) (violations []Violation) {
	volumes := group(s.Volumes, byName)
	for _, name := range slices.Sorted(maps.Keys(volumes)) {
		if copies := volumes[name]; len(copies) > 1 {
			detail := fmt.Sprintf("%s is on %s and on %s", name, copies[0].Node, copies[1].Node)
			violations = append(violations, Violation{OneVolume, detail, []Container{{Name: name}}})
		}
	}
	return violations
}

// checkFiles looks for each note whose cp was acknowledged: in the container if that is still there, and in its
// volumes, which no client removes.
func checkFiles(h History, s State) (violations []Violation) {
	volumes := group(s.Volumes, byName)
	containers := group(s.Containers, func(c Found) string { return c.SwarmID })
	for _, op := range h.Ops {
		if op.Verb != Copy || op.Outcome != Acknowledged {
			continue
		}
		lost := func(from Container) {
			detail := fmt.Sprintf("%s lacks what came of %v", from.Name, op)
			violations = append(violations, Violation{KeepsFiles, detail, []Container{from}})
		}
		for _, c := range containers[op.SwarmID] {
			if op.Note.Lasts && !c.superseded() && c.Files[op.Note.File] != op.Note.Digest {
				lost(c.Container)
			}
		}
		for _, name := range op.Note.Volumes {
			if !slices.ContainsFunc(volumes[name], func(v Volume) bool { return v.Files[op.Note.File] == op.Note.Digest }) {
				lost(Container{Name: name})
			}
		}
	}
	return violations
}

func checkMoves(s State) (violations []Violation) {
	for _, move := range s.Moves {
		violations = append(violations, Violation{Invariant: ClearedUp, Detail: fmt.Sprintf("the status has %+v", move)})
	}
	return violations
}
