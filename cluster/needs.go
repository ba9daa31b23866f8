package cluster

import (
	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/scheduler/node"
)

// require keeps a request to the nodes that have, or may have, what it needs of an engine, and
// prefers those that are known to. What no node has is left for an engine to complain of.
func (c *Cluster) require(req *node.Request, needs []engine.Capability) {
	for _, need := range needs {
		has := func(e *engine.Engine) bool { return need.Has(&e.Status().Info) }
		suits := func(e *engine.Engine) bool { return has(e) || need.MayHave != nil && need.MayHave(&e.Status().Info) }
		if !c.ledger.anyEngine(suits) {
			continue
		}
		req.Requirements = append(req.Requirements, node.Requirement{Unmet: "lacked " + need.Name, Key: need.Name, Met: func(n *node.Node) bool {
			e := c.engines.ByID(n.ID)
			return e != nil && suits(e)
		}})
		if need.MayHave == nil {
			continue
		}
		all := c.engines.All()
		var known []*engine.Engine
		for _, e := range all {
			if has(e) {
				known = append(known, e)
			}
		}
		if len(known) < len(all) {
			req.Preferred = narrow(req.Preferred, known)
		}
	}
}

func (l *ledger) anyEngine(wanted func(*engine.Engine) bool) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, a := range l.accounts {
		if wanted(a.engine) {
			return true
		}
	}
	return false
}
