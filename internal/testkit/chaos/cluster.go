package chaos

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/docker/docker/client"

	"github.com/shoal-cluster/shoal/internal/testkit/lab"
)

const (
	managerCount = 3
	nodeCount    = 4

	defaultOvercommit = 0.05
	// apiVersion is the newest that every engine of the lab has.
	apiVersion = "1.41"
)

// RealEngines are the nodes of a run that simulates nothing.
var RealEngines = [nodeCount]lab.HostSpec{
	{Engine: lab.Old}, {Engine: lab.Classic}, {Engine: lab.Classic}, {Engine: lab.Containerd},
}

// cluster is Shoal on a lab. Each manager has a host to itself, so that it can be cut off alone.
type cluster struct {
	lab      *lab.Lab
	managers []*manager
	nodes    []*node
	closers  []func() error
}

type manager struct {
	*lab.Host
	daemon
	api *client.Client // uses a socket on disk, which still works while the host is cut off
}

type node struct {
	*lab.Host
	agent  daemon
	engine engine
	api    *client.Client // of the engine itself
	memory int64
}

// engine is a real one or a simulated one, as the nemesis sees it.
type engine interface {
	Crash()
	Boot(context.Context) error
	PauseEngine(context.Context) error
	ResumeEngine(context.Context) error
}

// daemon is a manager or an agent, through all of its restarts.
type daemon struct {
	launch  func(context.Context) (*lab.Process, error)
	process *lab.Process
}

func (d *daemon) start(ctx context.Context) (err error) {
	d.process, err = d.launch(ctx)
	return err
}

func (d *daemon) kill(ctx context.Context) error   { return withoutError(d.process.Kill)(ctx) }
func (d *daemon) pause(ctx context.Context) error  { return withoutError(d.process.Pause)(ctx) }
func (d *daemon) resume(ctx context.Context) error { return withoutError(d.process.Resume)(ctx) }

// start builds the cluster. The caller must call close even if start fails.
func (c *cluster) start(ctx context.Context, config Config) (err error) {
	var specs []lab.HostSpec
	if !config.Simulated {
		specs = RealEngines[:]
	}
	if c.lab, err = lab.Start(ctx, specs...); err != nil {
		return err
	}
	c.closers = append(c.closers, c.lab.Close)
	for i := range nodeCount {
		if err := c.addNode(ctx, i, config.Simulated); err != nil {
			return err
		}
	}
	if err := c.addManager(ctx, config.Binary); err != nil {
		return err
	}
	managerURL, err := c.token(ctx, config.Binary, "--manager")
	if err != nil {
		return err
	}
	for range managerCount - 1 {
		if err := c.addManager(ctx, config.Binary, managerURL); err != nil {
			return err
		}
	}
	joinURL, err := c.token(ctx, config.Binary)
	if err != nil {
		return err
	}
	for _, n := range c.nodes {
		n.agent.launch = func(context.Context) (*lab.Process, error) {
			return lab.StartAgent(config.Binary, n.Host, joinURL)
		}
		if err := n.agent.start(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (c *cluster) addNode(ctx context.Context, i int, simulated bool) (err error) {
	n := &node{}
	if simulated {
		if n.Host, err = c.lab.AddBareHost(ctx, fmt.Sprintf("node-%d", i+1)); err != nil {
			return err
		}
		sim := newSimulatedEngine(n.Host)
		n.engine, c.closers = sim, append(c.closers, sim.close)
		if err := sim.Boot(ctx); err != nil {
			return err
		}
	} else {
		n.Host, n.engine = c.lab.Hosts[i], c.lab.Hosts[i]
	}
	if n.api, err = n.Client(); err != nil {
		return err
	}
	c.nodes, c.closers = append(c.nodes, n), append(c.closers, n.api.Close)
	info, err := n.api.Info(ctx)
	n.memory = info.MemTotal
	return err
}

func (c *cluster) addManager(ctx context.Context, binary string, args ...string) error {
	host, err := c.lab.AddBareHost(ctx, fmt.Sprintf("manager-%d", len(c.managers)+1))
	if err != nil {
		return err
	}
	m := &manager{Host: host}
	m.launch = func(ctx context.Context) (*lab.Process, error) {
		started, err := lab.StartManager(ctx, binary, host.Machine, args...)
		if err != nil {
			return nil, err
		}
		return started.Process, nil
	}
	m.api, err = client.NewClientWithOpts(client.WithHost("unix://"+filepath.Join(host.Dir, "shoal.sock")),
		client.WithVersion(apiVersion))
	if err != nil {
		return err
	}
	c.managers, c.closers = append(c.managers, m), append(c.closers, m.api.Close)
	return m.start(ctx)
}

func (c *cluster) token(ctx context.Context, binary string, args ...string) (string, error) {
	founder := c.managers[0]
	return founder.Output(ctx, binary,
		append([]string{"token", "--data-dir", filepath.Join(founder.Dir, "manager")}, args...)...)
}

func (c *cluster) close() (err error) {
	for _, closer := range c.closers {
		err = errors.Join(err, closer())
	}
	return err
}
