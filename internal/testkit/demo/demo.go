// Package demo shows Shoal at work on one machine: a manager, three engines and a few containers.
// The engines are real where they can be, and it says so when they are not. It removes all that it made.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"sync"

	"github.com/docker/docker/client"

	"github.com/shoal-cluster/shoal/internal/testkit/lab"
)

// Options describe a demo.
type Options struct {
	// Strategy is the manager's --strategy.
	Strategy string
	// Simulated asks for simulated engines even where real ones can run.
	Simulated bool
	// Shoal runs a shoal command in this process and returns its exit status.
	Shoal func(ctx context.Context, args []string, stdout, stderr io.Writer) int
	// Out receives what the demo prints.
	Out io.Writer
}

// zones holds the label of each node, from node-1 on.
var zones = []string{"eu", "eu", "us"}

// A cluster is a manager whose nodes are all healthy.
type cluster interface {
	// url returns the manager's DOCKER_HOST.
	url() string
	// wait returns nil when ctx ends, or the reason if the manager ends first.
	wait(ctx context.Context) error
	close() error
}

// Run shows the demo and keeps its cluster up until ctx ends.
func Run(ctx context.Context, opts Options) error {
	err := run(ctx, opts)
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		return nil // Ctrl-C is the way out at any stage
	}
	return err
}

func run(ctx context.Context, opts Options) error {
	out := narrator{opts.Out}
	c, err := start(ctx, opts, out)
	if err != nil {
		return err
	}
	err = present(ctx, c, opts, out)
	if err := c.close(); err != nil {
		return fmt.Errorf("remove the demo: %w", err)
	}
	out.say("\nThe demo and all that it made are gone.")
	return err
}

func start(ctx context.Context, opts Options, out narrator) (cluster, error) {
	if !opts.Simulated {
		out.say("Starting three real Docker engines, their agents and a manager...")
		c, err := startReal(ctx, opts.Strategy)
		if !errors.As(err, new(noLabError)) || ctx.Err() != nil {
			return c, errors.Join(err, ctx.Err())
		}
		out.say("They cannot run here: %v.", err)
	}
	out.say("The engines are SIMULATED. The manager and its placing are real, but containers run nothing.")
	return startSimulated(ctx, opts)
}

func present(ctx context.Context, c cluster, opts Options, out narrator) error {
	api, err := connect(c)
	if err != nil {
		return err
	}
	defer api.Close()
	if err := tour(ctx, api, opts.Strategy, out); err != nil {
		return err
	}
	out.say("\nYour turn. In another shell:\n")
	if _, err := exec.LookPath("docker"); err != nil {
		if _, err := exec.LookPath(lab.Tool("bin/docker")); err == nil {
			out.say("  export PATH=%q:$PATH", lab.Tool("bin"))
		}
	}
	out.say("  export DOCKER_HOST=%s", c.url())
	out.say(`  docker ps --format 'table {{.Names}}\t{{.Label "shoal.node"}}\t{{.Status}}'`)
	out.say("  docker run --rm -e constraint:zone==us busybox echo hello")
	out.say("  docker info")
	out.say("\nThe engines have busybox and reach no registry. Ctrl-C here removes everything.\n")

	var page sync.WaitGroup
	defer page.Wait()
	ctx, closePage := context.WithCancel(ctx)
	defer closePage()
	page.Go(func() { opts.Shoal(ctx, []string{"ui", "-H", c.url()}, opts.Out, opts.Out) })
	return c.wait(ctx)
}

func connect(c cluster) (*client.Client, error) {
	return client.NewClientWithOpts(client.WithHost(c.url()), client.WithAPIVersionNegotiation())
}

type narrator struct{ out io.Writer }

func (n narrator) say(format string, args ...any) { fmt.Fprintf(n.out, format+"\n", args...) }
