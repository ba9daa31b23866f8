package demo

import (
	"context"
	"errors"
	"os"
	"strconv"

	"github.com/shoal-cluster/shoal/internal/testkit/lab"
)

// realCluster is a lab with a manager on its hub, and an agent on each host.
type realCluster struct {
	lab     *lab.Lab
	manager *lab.Manager
}

// noLabError says that this machine cannot run a lab. The demo then falls back on simulated engines.
type noLabError struct{ error }

func startReal(ctx context.Context, strategy string) (cluster, error) {
	var specs []lab.HostSpec
	for _, zone := range zones {
		specs = append(specs, lab.HostSpec{Engine: lab.Old, Labels: []string{"zone=" + zone}})
	}
	l, err := lab.Start(ctx, specs...)
	if err != nil {
		return nil, noLabError{err}
	}
	c := &realCluster{lab: l}
	if err := c.deploy(ctx, strategy); err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return c, nil
}

func (c *realCluster) deploy(ctx context.Context, strategy string) error {
	binary, err := os.Executable()
	if err != nil {
		return err
	}
	if c.manager, err = lab.StartManager(ctx, binary, c.lab.Hub, "--strategy", strategy); err != nil {
		return err
	}
	joinURL, err := c.manager.JoinURL(ctx)
	if err != nil {
		return err
	}
	for _, host := range c.lab.Hosts {
		if _, err := lab.StartAgent(binary, host, joinURL); err != nil {
			return err
		}
	}
	if err := c.manager.AwaitHealthy(ctx, len(zones)); err != nil {
		return err
	}
	return shareWithSudoer(c.manager.Socket, c.lab.Dir, c.lab.Hub.Dir)
}

// shareWithSudoer gives a socket to the user who ran sudo, if one did, so that it works from their
// own shell. The folders are those on the way to it.
func shareWithSudoer(socket string, folders ...string) error {
	sudoer := os.Getenv("SUDO_UID")
	if sudoer == "" || os.Geteuid() != 0 {
		return nil
	}
	uid, err := strconv.Atoi(sudoer)
	if err != nil {
		return err
	}
	for _, folder := range folders {
		if err := os.Chmod(folder, 0o711); err != nil {
			return err
		}
	}
	return os.Chown(socket, uid, -1)
}

func (c *realCluster) url() string  { return c.manager.URL() }
func (c *realCluster) close() error { return c.lab.Close() }

func (c *realCluster) wait(ctx context.Context) error { return c.manager.Watch(ctx) }
