package store

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"
)

// Task is a container that is to be made again elsewhere if its node is lost. Its slices
// are shared: replace them, never edit them.
type Task struct {
	// SwarmID stays the same when the container is replaced.
	SwarmID     string `json:"swarmId"`
	Name        string `json:"name"`
	ContainerID string `json:"container"`
	NodeID      string `json:"node"`

	// Request is the body of the create that makes it, written in APIVersion.
	Request    string `json:"request"`
	APIVersion string `json:"apiVersion"`
	// Image is the fingerprint of its image, which its tag may have left since.
	Image string `json:"image"`
	// Needs has the Swarm IDs of the containers that must be on the same node.
	Needs []string `json:"needs,omitempty"`
	// Paths has the host paths that it reads, which another node must have too.
	Paths []string `json:"paths,omitempty"`
	// Anchor, if set, is why it cannot leave its node.
	Anchor string `json:"anchor,omitempty"`
	Fenced bool   `json:"fenced,omitempty"`

	// Running is how its user left it, and Starting that it has yet to be started so.
	Running  bool `json:"running,omitempty"`
	Starting bool `json:"starting,omitempty"`

	// The rest is kept only while the store KeepsTaskHistory.

	// Since is when Running was last decided. A start or an end from before that is no news.
	Since time.Time `json:"since,omitzero" format:"2"`
	// Installation names the engine that was last known to have it. Its node may get another.
	Installation string `json:"installation,omitempty" format:"2"`
	// Doubted is set after a restore or a recovery, until its engine has confirmed the record.
	Doubted bool `json:"doubted,omitempty" format:"2"`
	// Unguarded is set if it is fenced, and nothing on its host was last known to be able to kill it.
	Unguarded bool `json:"unguarded,omitempty" format:"2"`
}

// Leftover is a container that has been replaced, and has yet to be put out of the way.
type Leftover struct {
	ContainerID string `json:"container"`
	NodeID      string `json:"node"`
	SwarmID     string `json:"swarmId"`
	Name        string `json:"name"`
	// Planned is set if its node was well when it was replaced. It is then stopped before
	// its replacement starts.
	Planned bool `json:"planned,omitempty"`
}

// TaskChange is one atomic change to tasks and leftovers. Any of its fields may be set.
type TaskChange struct {
	Put          *Task     `json:"put,omitempty"`
	Drop         string    `json:"drop,omitempty"` // a Swarm ID
	PutLeftover  *Leftover `json:"putLeftover,omitempty"`
	DropLeftover string    `json:"dropLeftover,omitempty"` // a container ID
}

// Task returns the task with a Swarm ID.
func (s *Store) Task(swarmID string) (task Task, ok bool) {
	s.machine.read(func(st state) { task, ok = st.Tasks.bySwarmID[swarmID] })
	return task, ok
}

// TaskIn returns the task that is, at present, the container with the given ID.
func (s *Store) TaskIn(containerID string) (task Task, ok bool) {
	s.machine.read(func(st state) { task, ok = st.Tasks.bySwarmID[st.Tasks.byContainer[containerID]] })
	return task, ok
}

// TaskNamed returns a task that has the name.
func (s *Store) TaskNamed(name string) (task Task, ok bool) {
	s.machine.read(func(st state) { task, ok = st.Tasks.bySwarmID[st.Tasks.byName[name]] })
	return task, ok
}

// Tasks returns every task, in no order.
func (s *Store) Tasks() (tasks []Task) {
	s.machine.read(func(st state) { tasks = slices.Collect(maps.Values(st.Tasks.bySwarmID)) })
	return tasks
}

// TasksOn returns the tasks of one node, in no order.
func (s *Store) TasksOn(nodeID string) (tasks []Task) {
	s.machine.read(func(st state) {
		for swarmID := range st.Tasks.byNode[nodeID] {
			tasks = append(tasks, st.Tasks.bySwarmID[swarmID])
		}
	})
	return tasks
}

// Leftovers returns every leftover, in no order.
func (s *Store) Leftovers() (leftovers []Leftover) {
	s.machine.read(func(st state) { leftovers = slices.Collect(maps.Values(st.Tasks.leftovers)) })
	return leftovers
}

// IsLeftover reports whether a container has been replaced, and is not yet out of the way.
func (s *Store) IsLeftover(containerID string) (is bool) {
	s.machine.read(func(st state) { _, is = st.Tasks.leftovers[containerID] })
	return is
}

// KeepsTaskHistory reports whether every manager can read the fields that format 2 gave tasks.
func (s *Store) KeepsTaskHistory() bool { return s.Format() >= 2 }

// ChangeTasks makes all of a change, or none of it.
func (s *Store) ChangeTasks(ctx context.Context, change TaskChange) error {
	if change.Put != nil && !s.KeepsTaskHistory() {
		change.Put = new(*change.Put)
		change.Put.Since, change.Put.Installation, change.Put.Doubted, change.Put.Unguarded = time.Time{}, "", false, false
	}
	if err := s.commit(ctx, command{ChangeTasks: &change}); err != nil {
		return fmt.Errorf("record what to reschedule: %w", err)
	}
	return nil
}

type taskTable struct {
	bySwarmID           map[string]Task
	byContainer, byName map[string]string          // Swarm IDs
	byNode              map[string]map[string]bool // sets of Swarm IDs
	leftovers           map[string]Leftover        // by container ID
}

func newTaskTable() *taskTable {
	return &taskTable{
		bySwarmID: map[string]Task{}, byContainer: map[string]string{}, byName: map[string]string{},
		byNode: map[string]map[string]bool{}, leftovers: map[string]Leftover{},
	}
}

func (t *taskTable) apply(change TaskChange) {
	t.drop(change.Drop)
	delete(t.leftovers, change.DropLeftover)
	if change.Put != nil {
		t.put(*change.Put)
	}
	if l := change.PutLeftover; l != nil {
		t.leftovers[l.ContainerID] = *l
	}
}

func (t *taskTable) put(w Task) {
	t.drop(w.SwarmID)
	t.bySwarmID[w.SwarmID], t.byContainer[w.ContainerID], t.byName[w.Name] = w, w.SwarmID, w.SwarmID
	if t.byNode[w.NodeID] == nil {
		t.byNode[w.NodeID] = map[string]bool{}
	}
	t.byNode[w.NodeID][w.SwarmID] = true
}

func (t *taskTable) drop(swarmID string) {
	w := t.bySwarmID[swarmID]
	delete(t.bySwarmID, swarmID)
	delete(t.byContainer, w.ContainerID)
	if t.byName[w.Name] == swarmID {
		delete(t.byName, w.Name)
	}
	if delete(t.byNode[w.NodeID], swarmID); len(t.byNode[w.NodeID]) == 0 {
		delete(t.byNode, w.NodeID)
	}
}

// doubt marks every task as one whose stop, removal or move the store may have lost.
func (t *taskTable) doubt() {
	for swarmID, w := range t.bySwarmID {
		w.Doubted = true
		t.bySwarmID[swarmID] = w
	}
}

func (t *taskTable) forgetLeftoversOn(nodeID string) {
	maps.DeleteFunc(t.leftovers, func(_ string, l Leftover) bool { return l.NodeID == nodeID })
}

type storedTasks struct {
	Tasks     map[string]Task     `json:"wards"`
	Leftovers map[string]Leftover `json:"leftovers"`
}

func (t *taskTable) MarshalJSON() ([]byte, error) {
	return json.Marshal(storedTasks{t.bySwarmID, t.leftovers})
}

func (t *taskTable) UnmarshalJSON(data []byte) error {
	var stored storedTasks
	if err := decodeStrictly(data, &stored); err != nil {
		return err
	}
	for _, w := range stored.Tasks {
		t.put(w)
	}
	maps.Copy(t.leftovers, stored.Leftovers)
	return nil
}
