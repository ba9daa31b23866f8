// Package lab runs real Docker engines on one Linux machine, each on a host of its own.
//
// A lab is a hub and some hosts, joined by one network that has no way out. Each is a set of
// namespaces, so several labs can run at once, and beside a Docker daemon that they never touch.
// All that a lab made goes when it is closed, or when the program that started it dies.
//
// [StartManager] and [StartAgent] run the shoal binary on its machines, with the commands that an operator
// would type.
//
// A lab needs root, and the programs that scripts/setup fetches.
package lab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"golang.org/x/sync/errgroup"
)

// A Lab is a hub and its hosts. Different hosts may be used at the same time.
type Lab struct {
	// Dir holds all the lab's files. Its path is the same on every machine, and short enough for sockets.
	Dir string
	// Hub is a machine with no engine, for managers, registries and clients.
	Hub *Machine
	// Hosts are in the order of their specs, and named node-1, node-2 and so on.
	Hosts []*Host

	hubLifeline, hostLifeline lifeline
	processes                 sync.WaitGroup

	closeOnce sync.Once
	closed    chan struct{}
	closeErr  error
}

// Start makes a lab with a host for each spec. When it returns, every engine answers and holds [Image].
// The context bounds the start only: the lab lives until Close.
func Start(ctx context.Context, specs ...HostSpec) (*Lab, error) {
	if err := Check(specs...); err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "shoal-lab-")
	if err != nil {
		return nil, err
	}
	l := &Lab{Dir: dir, closed: make(chan struct{})}
	if err := l.build(ctx, specs); err != nil {
		return nil, errors.Join(fmt.Errorf("start the lab: %w", err), l.Close())
	}
	return l, nil
}

func (l *Lab) build(ctx context.Context, specs []HostSpec) error {
	image, err := busyboxArchive()
	if err != nil {
		return err
	}
	if err := errors.Join(l.hubLifeline.open(), l.hostLifeline.open(), l.writeClientConfig()); err != nil {
		return err
	}
	if l.Hub, err = l.newMachine("hub", hubAddr, l.hubLifeline); err != nil {
		return err
	}
	if err := l.makeNetwork(ctx); err != nil {
		return err
	}
	for _, spec := range specs {
		if err := l.addHost(ctx, spec); err != nil {
			return err
		}
	}
	g, ctx := errgroup.WithContext(ctx)
	for _, h := range l.Hosts {
		g.Go(func() error {
			if err := h.Boot(ctx); err != nil {
				return err
			}
			return h.load(ctx, image)
		})
	}
	return g.Wait()
}

// Close ends every process in the lab and removes its namespaces, cgroups and files. It can be repeated.
func (l *Lab) Close() error {
	l.closeOnce.Do(func() {
		close(l.closed)
		l.hostLifeline.cut()
		l.hubLifeline.cut()
		var errs []error
		for _, h := range l.Hosts {
			errs = append(errs, h.keeper.wait())
		}
		if l.Hub != nil {
			errs = append(errs, l.Hub.keeper.wait())
		}
		l.processes.Wait()
		// The hub's keeper has removed the folder, unless the start failed before there was one.
		l.closeErr = errors.Join(append(errs, os.RemoveAll(l.Dir))...)
	})
	return l.closeErr
}

// Logs returns the log files of the engines and of all that [Machine.Start] started.
func (l *Lab) Logs() ([]string, error) {
	return filepath.Glob(filepath.Join(l.Dir, "*", "*.log"))
}
