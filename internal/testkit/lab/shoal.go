package lab

import (
	"context"
	"errors"
	"path/filepath"

	"github.com/docker/docker/client"
)

// A Manager is a running `shoal manage`.
type Manager struct {
	*Process
	Machine *Machine
	// Socket is the path of its API, which works inside the lab and outside it.
	Socket string

	binary, dataDir string
}

// StartManager runs `shoal manage` with further arguments, and waits until it answers.
// On a host it finds that host's engine, and on the hub none. A manager or an agent that is started again
// on the same machine finds its former data folder.
func StartManager(ctx context.Context, binary string, on *Machine, args ...string) (*Manager, error) {
	m := &Manager{
		Machine: on,
		Socket:  filepath.Join(on.Dir, "shoal.sock"),
		binary:  binary,
		dataDir: filepath.Join(on.Dir, "manager"),
	}
	command := []string{"manage", "--data-dir", m.dataDir, "--advertise", on.Addr().String(), "-H", m.URL()}
	var err error
	if m.Process, err = on.Start("manager", binary, append(command, args...)...); err != nil {
		return nil, err
	}
	return m, m.Await(ctx, func(ctx context.Context) error {
		_, err := m.Nodes(ctx)
		return err
	})
}

// URL returns the socket as a value for DOCKER_HOST.
func (m *Manager) URL() string { return "unix://" + m.Socket }

// JoinURL returns what `shoal token` prints.
func (m *Manager) JoinURL(ctx context.Context) (string, error) {
	return m.Machine.Output(ctx, m.binary, "token", "--data-dir", m.dataDir)
}

// Nodes returns the nodes as `docker info` shows them.
func (m *Manager) Nodes(ctx context.Context) (Nodes, error) {
	api, err := client.NewClientWithOpts(client.WithHost(m.URL()), client.WithAPIVersionNegotiation())
	if err != nil {
		return nil, err
	}
	nodes, err := ReadNodes(ctx, api)
	return nodes, errors.Join(err, api.Close())
}

// AwaitHealthy waits until the manager has so many healthy nodes.
func (m *Manager) AwaitHealthy(ctx context.Context, count int) error {
	return m.Await(ctx, func(ctx context.Context) error {
		nodes, err := m.Nodes(ctx)
		if err != nil {
			return err
		}
		return nodes.CheckHealthy(count)
	})
}

// StartAgent runs `shoal join` beside a host's engine. It does not wait for the node to be admitted.
func StartAgent(binary string, on *Host, joinURL string, flags ...string) (*Process, error) {
	return on.Start("agent", binary, append([]string{
		"join", joinURL,
		"--data-dir", filepath.Join(on.Dir, "agent"),
		"--advertise", on.Addr().String(),
		"--engine", on.EngineURL(),
	}, flags...)...)
}
