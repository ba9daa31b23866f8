package cluster

import (
	"strings"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/fault"
	"github.com/shoal-cluster/shoal/internal/gpu"
	"github.com/shoal-cluster/shoal/internal/label"
	"github.com/shoal-cluster/shoal/scheduler/node"
)

// gpusOf returns the GPUs that a node's labels list.
func gpusOf(labels map[string]string) ([]node.GPU, error) {
	devices, err := gpu.Parse(labels[label.GPUs])
	gpus := make([]node.GPU, len(devices))
	for i, device := range devices {
		gpus[i] = node.GPU(device)
	}
	return gpus, err
}

// holdGPUs keeps a container's GPUs for it until release. It fails if another has taken one.
func (l *ledger) holdGPUs(c *engine.Container) (release func(), err error) {
	if !node.GPUs(c.GPUs).Any() {
		return func() {}, nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	a, err := l.accountOf(c)
	if err != nil {
		return nil, err
	}
	held := a.held[c.ID]
	if taken := a.node.TakenGPUs(held.GPUs); len(taken) > 0 && held.Released && a.starting[c.ID] == 0 {
		return nil, fault.Conflict("cannot start container %s: another container on node %s has taken its GPU %s; "+
			"wait for that one to end, or run a new container", c.Name, a.node.Name, strings.Join(taken, ", "))
	}
	a.starting[c.ID]++
	open := l.open(&claim{account: a, holding: &node.Container{GPUs: held.GPUs}})
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		if a.starting[c.ID]--; a.starting[c.ID] == 0 {
			delete(a.starting, c.ID)
		}
		l.withdraw(open)
	}, nil
}
