package chaos

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/observe/report"
	"github.com/shoal-cluster/shoal/internal/testkit/lab"
	"github.com/shoal-cluster/shoal/internal/wire/label"
)

const readTimeout = 10 * time.Second

// State is what the engines hold, and what the managers say that they do.
type State struct {
	// Capacity has, by node, the memory that placements may reserve.
	Capacity   map[string]int64
	Containers []Found
	Volumes    []Volume
	Views      []View
	// Listed is what clients are shown, and Moves what `shoal status` says of moves.
	Listed []Container
	Moves  []report.Moving
}

// Files has the digests of the notes in a container or a volume, by their names.
type Files map[string]string

// A Volume is one copy, on one engine.
type Volume struct {
	Node, Name string
	Files      Files
}

// Found is a container as its engine has it.
type Found struct {
	Container
	Running bool
	// Waiting is set until it has run. No client asks for a container that cannot start.
	Waiting bool
	Files   Files
}

// A View is one manager's own answer to `docker info`.
type View struct {
	Manager, Role, Primary string
	Nodes                  map[string]NodeView // by name
}

// NodeView is what a manager says of a node.
type NodeView struct {
	Status         string
	Containers     int
	ReservedMemory string // as printed, such as "1.5 GiB"
}

func (c *cluster) observe(ctx context.Context) (State, error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	state := State{Capacity: map[string]int64{}}
	for _, n := range c.nodes {
		found, err := n.containers(ctx)
		volumes, volumesErr := n.volumes(ctx)
		if err = cmp.Or(err, volumesErr); err != nil {
			return state, fmt.Errorf("read %s: %w", n.Name, err)
		}
		state.Containers, state.Volumes = append(state.Containers, found...), append(state.Volumes, volumes...)
		state.Capacity[n.Name] = int64(float64(n.memory) * (1 + defaultOvercommit))
	}
	for _, m := range c.managers {
		view, err := m.view(ctx)
		if err != nil {
			return state, fmt.Errorf("read %s: %w", m.Name, err)
		}
		state.Views = append(state.Views, view)
	}
	listed, err := c.managers[0].api.ContainerList(ctx, container.ListOptions{All: true})
	if err != nil {
		return state, err
	}
	for _, summary := range listed {
		state.Listed = append(state.Listed, asListed(summary))
	}
	var status report.Status
	err = c.managers[0].ask(ctx, http.MethodGet, "/shoal/v1/status", func(answer io.Reader) error {
		return json.NewDecoder(answer).Decode(&status)
	})
	state.Moves = status.Moves
	return state, err
}

func asListed(summary container.Summary) Container {
	return Container{ID: summary.ID, SwarmID: summary.Labels[label.SwarmID], Name: path.Base(summary.Names[0])}
}

func (n *node) containers(ctx context.Context) (found []Found, err error) {
	listed, err := n.api.ContainerList(ctx, container.ListOptions{All: true})
	if err != nil {
		return nil, err
	}
	for _, summary := range listed {
		c, err := n.api.ContainerInspect(ctx, summary.ID)
		if errdefs.IsNotFound(err) {
			continue
		} else if err != nil {
			return nil, err
		}
		described := n.describe(c.ID, c.Name, c.Config.Labels)
		described.Memory = c.HostConfig.Memory
		files, err := n.notesIn(ctx, c.ID)
		if err != nil {
			return nil, err
		}
		waiting := c.State.Status == container.StateCreated && !described.HasRun
		found = append(found, Found{described, c.State.Running, waiting, files})
	}
	return found, nil
}

func (n *node) describe(id, name string, labels map[string]string) Container {
	memory, _ := strconv.ParseInt(labels[memoryLabel], 10, 64) // none is no limit
	_, passport, _ := strings.Cut(labels[label.Passport], " ")
	return Container{
		Node: n.Name, ID: id, SwarmID: labels[label.SwarmID], Name: strings.TrimPrefix(name, "/"),
		Memory: memory, Fenced: labels[label.Fence] == "true",
		Replacement: labels[label.Replaces] != "" && labels[label.Reschedule] != "",
		HasRun:      gjson.Get(passport, "past.exit").Exists(),
	}
}

func (m *manager) view(ctx context.Context) (View, error) {
	info, err := m.api.Info(ctx)
	if err != nil {
		return View{}, err
	}
	view := View{Manager: m.Name, Nodes: map[string]NodeView{}}
	for _, row := range info.SystemStatus {
		switch row[0] {
		case "Role":
			view.Role = row[1]
		case "Primary":
			view.Primary = row[1]
		}
	}
	for _, n := range lab.NodesIn(info.SystemStatus) {
		node := NodeView{Status: n.Rows["Status"]}
		node.ReservedMemory, _, _ = strings.Cut(n.Rows["Reserved Memory"], " / ")
		if _, err := fmt.Sscan(n.Rows["Containers"], &node.Containers); err != nil {
			return view, fmt.Errorf("docker info gives %s %q containers: %w", n.Name, n.Rows["Containers"], err)
		}
		view.Nodes[n.Name] = node
	}
	return view, nil
}
