package store

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"time"
)

// Task is the record of a container that is to be made again elsewhere if its node is lost. Its slices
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
	// Image is the fingerprint of its image. The tag in Request may mean another image by now.
	Image string `json:"image"`
	// Needs has the Swarm IDs of the containers that must be on the same node.
	Needs []string `json:"needs,omitempty"`
	// Paths has the host paths that it reads, which another node must have too.
	Paths []string `json:"paths,omitempty"`
	// PinReason, if set, is why it cannot leave its node.
	PinReason string `json:"anchor,omitempty"`
	Fenced    bool   `json:"fenced,omitempty"`

	// Running is set if its user left it running. Starting is set while Shoal has yet to start it for that reason.
	Running  bool `json:"running,omitempty"`
	Starting bool `json:"starting,omitempty"`

	// The fields below are stored only from format 2 on.

	// Since is when Running was last decided. A start or an exit from before that time is ignored.
	Since time.Time `json:"since,omitzero" format:"2"`
	// Installation names the engine that was last known to have it. The engine on a node may be reinstalled.
	Installation string `json:"installation,omitempty" format:"2"`
	// Unconfirmed is set after a restore or a recovery, until its engine has confirmed the record.
	Unconfirmed bool `json:"doubted,omitempty" format:"2"`
	// Unguarded is set if it is fenced, and nothing on its host was last known to be able to kill it.
	Unguarded bool `json:"unguarded,omitempty" format:"2"`
	// Alias is the ID by which clients know its container, if that is not the engine's.
	Alias string `json:"alias,omitempty" format:"2"`
}

// PublicID returns the ID by which clients know the task's container.
func (t Task) PublicID() string { return cmp.Or(t.Alias, t.ContainerID) }

// Replaced is a container that has been replaced, and has yet to be cleaned up.
type Replaced struct {
	ContainerID string `json:"container"`
	NodeID      string `json:"node"`
	SwarmID     string `json:"swarmId"`
	Name        string `json:"name"`
	// Planned is set if its node was well when it was replaced. It is then stopped before
	// its replacement starts.
	Planned bool `json:"planned,omitempty"`
	// Carried says how much of its files and logs its replacement has.
	Carried Carried `json:"carried,omitempty" format:"2"`
}

// Carried is empty if nothing has been carried.
type Carried string

// The stages of carrying.
const (
	CarriedPart Carried = "part"
	CarriedAll  Carried = "all"
)

// TaskChange is one atomic change to tasks and replaced containers. Any of its fields may be set.
type TaskChange struct {
	Put          *Task     `json:"put,omitempty"`
	Drop         string    `json:"drop,omitempty"` // a Swarm ID
	PutReplaced  *Replaced `json:"putLeftover,omitempty"`
	DropReplaced string    `json:"dropLeftover,omitempty"` // a container ID
}

// TaskTable holds the tasks, and the containers that they have replaced.
type TaskTable struct{ table }

// Get returns the task with a Swarm ID.
func (t TaskTable) Get(swarmID string) (task Task, ok bool) {
	t.read(func(st state) { task, ok = st.Tasks.bySwarmID[swarmID] })
	return task, ok
}

// ByContainer returns the task that is, at present, the container with the given ID.
func (t TaskTable) ByContainer(containerID string) (task Task, ok bool) {
	t.read(func(st state) { task, ok = st.Tasks.bySwarmID[st.Tasks.byContainer[containerID]] })
	return task, ok
}

// ByName returns a task that has the name.
func (t TaskTable) ByName(name string) (task Task, ok bool) {
	t.read(func(st state) { task, ok = st.Tasks.bySwarmID[st.Tasks.byName[name]] })
	return task, ok
}

// All returns every task, in no order.
func (t TaskTable) All() (tasks []Task) {
	t.read(func(st state) { tasks = slices.Collect(maps.Values(st.Tasks.bySwarmID)) })
	return tasks
}

// OnNode returns the tasks of one node, in no order.
func (t TaskTable) OnNode(nodeID string) (tasks []Task) {
	t.read(func(st state) {
		for swarmID := range st.Tasks.byNode[nodeID] {
			tasks = append(tasks, st.Tasks.bySwarmID[swarmID])
		}
	})
	return tasks
}

// Replaced returns every replaced container, in no order.
func (t TaskTable) Replaced() (replaced []Replaced) {
	t.read(func(st state) { replaced = slices.Collect(maps.Values(st.Tasks.replaced)) })
	return replaced
}

// IsReplaced reports whether a container has been replaced.
func (t TaskTable) IsReplaced(containerID string) (is bool) {
	t.read(func(st state) { _, is = st.Tasks.replaced[containerID] })
	return is
}

// KeepsHistory reports whether every manager can read the fields that format 2 gave tasks.
func (t TaskTable) KeepsHistory() bool { return t.Format() >= 2 }

// Change makes all of a change, or none of it.
func (t TaskTable) Change(ctx context.Context, change TaskChange) error {
	if change.Put != nil && !t.KeepsHistory() {
		task := *change.Put
		task.Since, task.Installation, task.Unconfirmed, task.Unguarded, task.Alias = time.Time{}, "", false, false, ""
		change.Put = &task
	}
	return t.commit(ctx, "record what to reschedule", command{ChangeTasks: &change})
}

type taskRows struct {
	bySwarmID           map[string]Task
	byContainer, byName map[string]string   // Swarm IDs
	byNode              index               // Swarm IDs
	replaced            map[string]Replaced // by container ID
}

func newTaskRows() *taskRows {
	return &taskRows{
		bySwarmID: map[string]Task{}, byContainer: map[string]string{}, byName: map[string]string{},
		byNode: index{}, replaced: map[string]Replaced{},
	}
}

func (r *taskRows) apply(change TaskChange) {
	r.drop(change.Drop)
	delete(r.replaced, change.DropReplaced)
	if change.Put != nil {
		r.put(*change.Put)
	}
	if old := change.PutReplaced; old != nil {
		r.replaced[old.ContainerID] = *old
	}
}

func (r *taskRows) put(task Task) {
	r.drop(task.SwarmID)
	r.bySwarmID[task.SwarmID] = task
	r.byContainer[task.ContainerID], r.byName[task.Name] = task.SwarmID, task.SwarmID
	r.byNode.add(task.NodeID, task.SwarmID)
}

func (r *taskRows) drop(swarmID string) {
	task := r.bySwarmID[swarmID]
	delete(r.bySwarmID, swarmID)
	delete(r.byContainer, task.ContainerID)
	if r.byName[task.Name] == swarmID {
		delete(r.byName, task.Name)
	}
	r.byNode.remove(task.NodeID, swarmID)
}

// markUnconfirmed marks every task, because the store may have lost the write that stopped, removed or moved it.
func (r *taskRows) markUnconfirmed() {
	for swarmID, task := range r.bySwarmID {
		task.Unconfirmed = true
		r.bySwarmID[swarmID] = task
	}
}

type storedTasks struct {
	Tasks    map[string]Task     `json:"wards"`
	Replaced map[string]Replaced `json:"leftovers"`
}

func (r *taskRows) MarshalJSON() ([]byte, error) {
	return json.Marshal(storedTasks{r.bySwarmID, r.replaced})
}

func (r *taskRows) UnmarshalJSON(data []byte) error {
	var stored storedTasks
	if err := decodeStrictly(data, &stored); err != nil {
		return err
	}
	for _, task := range stored.Tasks {
		r.put(task)
	}
	maps.Copy(r.replaced, stored.Replaced)
	return nil
}
