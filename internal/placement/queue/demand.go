package queue

import (
	"math"
	"slices"

	"github.com/shoal-cluster/shoal/scheduler"
	"github.com/shoal-cluster/shoal/scheduler/node"
)

// demand is what several requests need of one node in total. It leaves out ports and slots: each becomes free in
// one piece, so calling tickets in order is enough to be fair.
type demand struct {
	nanoCPUs, memory int64
	gpus             int64    // of those that are free
	devices          []string // the GPUs that were asked for by name
}

func (d *demand) add(req *node.Request, n *node.Node) {
	d.nanoCPUs += req.Resources.NanoCPUs
	d.memory += req.Resources.Memory
	d.gpus += int64(req.GPUs.On(n))
	for _, id := range req.GPUs.IDs {
		named := node.GPUs{IDs: []string{id}}
		d.devices = append(d.devices, n.Grant(named).IDs...)
		if !n.CanGrant(named) {
			d.gpus-- // This GPU is taken, and no free one can replace it.
		}
	}
}

// leastOf returns, of each resource, the least that any of the tickets needs.
func leastOf(tickets []*Ticket) demand {
	least, gpuless := demand{nanoCPUs: math.MaxInt64, memory: math.MaxInt64, gpus: math.MaxInt64}, &node.Node{}
	for _, t := range tickets {
		least.nanoCPUs = min(least.nanoCPUs, t.Request.Resources.NanoCPUs)
		least.memory = min(least.memory, t.Request.Resources.Memory)
		least.gpus = min(least.gpus, int64(min(t.Request.GPUs.On(gpuless), 1)))
	}
	return least
}

func (d demand) fitsOn(n *node.Node) bool {
	free := n.Free()
	return d.memory <= max(free.Memory, 0) && d.nanoCPUs <= max(free.NanoCPUs, 0) && (d.gpus == 0 || n.FreeGPUs() > 0)
}

// leavesRoom reports whether req could go to n without taking anything that d needs.
func (d demand) leavesRoom(req *node.Request, n *node.Node) bool {
	return d.everyShared(req, n, func(left, wanted int64) bool { return wanted <= left }) && !d.clashes(req, n)
}

// blocks reports whether req wants a resource of which n does not have enough even for d alone.
func (d demand) blocks(req *node.Request, n *node.Node) bool {
	return !d.everyShared(req, n, func(left, _ int64) bool { return left >= 0 }) || d.clashes(req, n)
}

// clashes reports whether req would be given a GPU that d has asked for by name.
func (d demand) clashes(req *node.Request, n *node.Node) bool {
	return len(d.devices) > 0 && req.GPUs.Any() &&
		slices.ContainsFunc(n.Grant(req.GPUs).IDs, func(id string) bool { return slices.Contains(d.devices, id) })
}

// everyShared reports whether ok holds for each resource that both d and req need. It is
// given what would be free after d, and what req wants.
func (d demand) everyShared(req *node.Request, n *node.Node, ok func(left, wanted int64) bool) bool {
	holds := func(needed, wanted, free int64) bool { return needed == 0 || wanted == 0 || ok(free-needed, wanted) }
	free := n.Free()
	return holds(d.memory, req.Resources.Memory, free.Memory) &&
		holds(d.nanoCPUs, req.Resources.NanoCPUs, free.NanoCPUs) &&
		(d.gpus == 0 || holds(d.gpus, int64(req.GPUs.On(n)), int64(n.FreeGPUs())))
}

// approach makes n the ticket's nearest node, if the ticket lacks less there than on the current one. Creates that
// do not wait are kept away from that node, so the shortfall only shrinks.
func (t *Ticket) approach(n *node.Node) {
	usable := func() bool {
		return n.Health > 0 && !n.Cordoned && (!n.Failing || t.Request.AllowFailing) && t.prospect(n) != scheduler.Never
	}
	switch {
	case n == t.nearest:
		if !usable() {
			t.nearest = nil
		}
	case (t.nearest == nil || shortfall(t.Request, n) < shortfall(t.Request, t.nearest)) && usable():
		t.nearest = n
	}
}

// shortfall returns the largest fraction of any resource that req needs and n lacks.
func shortfall(req *node.Request, n *node.Node) float64 {
	lacks := func(wanted, free int64) float64 {
		if wanted == 0 {
			return 0
		}
		return float64(max(wanted-free, 0)) / float64(wanted)
	}
	free := n.Free()
	return max(
		lacks(req.Resources.Memory, free.Memory),
		lacks(req.Resources.NanoCPUs, free.NanoCPUs),
		lacks(int64(req.GPUs.On(n)), int64(n.FreeGPUs())),
	)
}
