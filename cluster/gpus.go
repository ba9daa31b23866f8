package cluster

import (
	"slices"
	"strings"

	"github.com/shoal-cluster/shoal/internal/agent/gpu"
	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/label"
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

// requireGPUs asks for the GPUs that a container will get. If it names them in its environment
// and leaves the runtime to the engine, that depends on the node.
func (c *Cluster) requireGPUs(job *creation) {
	host, env := &job.spec.Host, job.spec.Env
	if candidates := job.image.Candidates(); len(candidates) > 0 {
		env = slices.Concat(candidates[0].Env, env) // of two values, the later one counts
	}
	under := func(runtime string) node.GPUs {
		return node.GPUs(engine.GPUsUsed(host.DeviceRequests, host.Devices, runtime, env))
	}
	if job.request.GPUs = under(host.Runtime); job.request.GPUs.Any() || host.Runtime != "" || !engine.NamesGPUs(env) {
		return
	}
	implied := func(e *engine.Engine) node.GPUs { return under(e.Status().Features.DefaultRuntime) }
	job.bid.impliedGPUs = implied
	job.request.Requirements = append(job.request.Requirements, node.Requirement{
		Unmet: "had given away a GPU that the environment names (add --runtime runc to do without)", Transient: true,
		Met: func(n *node.Node) bool {
			e := c.engines.ByID(n.ID)
			return e != nil && len(n.TakenGPUs(implied(e))) == 0
		},
	})
}

// holdForPolicy keeps a container's GPUs for it while it is given a restart policy by which
// its engine would start it again.
func (l *ledger) holdForPolicy(c *engine.Container, policy string) (release func(), err error) {
	if policy == "always" || policy == "on-failure" && c.State.ExitCode != 0 {
		return l.holdGPUs(c)
	}
	return func() {}, nil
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
		return nil, fault.Conflict("container %s cannot run again: another container on node %s has taken its GPU %s; "+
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
