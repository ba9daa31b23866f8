package store

import (
	"reflect"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestTablesSurviveSnapshotAndReplay(t *testing.T) {
	web := Task{SwarmID: "s1", Name: "web", ContainerID: "c1", NodeID: "a", Request: "{}", Running: true}
	web.Needs = []string{"s2"}
	moved := web
	moved.ContainerID, moved.NodeID = "c2", "b"
	left := Replaced{ContainerID: "c1", NodeID: "a", SwarmID: "s1", Name: "web"}
	paused := Settings{NodeID: "a", Availability: Paused, Labels: map[string]string{"zone": "eu"}, Version: 2}
	commands := []command{
		{RegisterNode: &Node{ID: "gone", Name: "gone"}},
		{PutSettings: &Settings{NodeID: "gone", Availability: Drained, Version: 2}},
		{PutSettings: &paused},
		{NameManager: &managerName{"m1", "first"}},
		{PutBuilder: &builder{"uid 0", "b"}},
		{ChangeTasks: &TaskChange{Put: &web}},
		{ChangeTasks: &TaskChange{Put: &Task{SwarmID: "s3", Name: "brief", ContainerID: "c3", NodeID: "a"}}},
		{ChangeTasks: &TaskChange{Put: &moved, PutReplaced: &left}},
		{ChangeTasks: &TaskChange{Drop: "s3", PutReplaced: &Replaced{ContainerID: "c9", NodeID: "gone"}}},
		{BanNode: new("gone")},
		{RegisterNode: &Node{ID: "gone", Name: "back"}},
	}
	task := func(found Task, _ bool) Task { return found }
	managers := []Manager{{ID: "m1", Name: "first", Voter: true, Primary: true}}

	for name, snapshotAfter := range map[string]int{"replay": -1, "both": 6, "snapshot": len(commands) - 1} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			s := mustOpen(t, dir)
			for i, cmd := range commands {
				must(t, s.Nodes.append(t.Context(), cmd))
				must(t, s.Nodes.append(t.Context(), cmd)) // as by a caller that got no answer
				if i == snapshotAfter {
					s = compact(t, s, dir)
				}
			}
			must(t, s.Close())

			s = mustOpen(t, dir)
			for what, pair := range map[string][2]any{
				"the nodes":    {s.Nodes.All(), []Node{}},
				"the ban":      {s.Nodes.Removed("gone"), true},
				"the settings": {s.Nodes.Settings("a"), paused},
				"a removed node's settings": {
					s.Nodes.Settings("gone"), Settings{NodeID: "gone", Availability: Active, Version: 1},
				},
				"the managers":               {s.Managers.All(), managers},
				"the builders":               {s.Builders.All(), map[string]string{"uid 0": "b"}},
				"the tasks":                  {s.Tasks.All(), []Task{moved}},
				"the task by name":           {task(s.Tasks.ByName("web")), moved},
				"the task by container":      {task(s.Tasks.ByContainer("c2")), moved},
				"the task by old container":  {task(s.Tasks.ByContainer("c1")), Task{}},
				"the tasks of its new node":  {s.Tasks.OnNode("b"), []Task{moved}},
				"the tasks of its last node": {len(s.Tasks.OnNode("a")), 0},
				"the leftovers":              {s.Tasks.Replaced(), []Replaced{left}},
			} {
				if diff := cmp.Diff(pair[1], pair[0]); diff != "" {
					t.Errorf("%s (-want +got):\n%s", what, diff)
				}
			}
		})
	}
}

func TestEmptyTablesSurviveASnapshot(t *testing.T) {
	m := newMachine()
	empty, err := m.Snapshot()
	must(t, err)
	must(t, m.Restore(empty))
	if !reflect.DeepEqual(m.state, newState()) {
		t.Errorf("the state from %s is %+v", empty, m.state)
	}
}
