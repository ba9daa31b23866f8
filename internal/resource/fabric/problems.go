package fabric

import (
	"sync"

	"github.com/sirupsen/logrus"

	"github.com/shoal-cluster/shoal/internal/view"
)

// problems records why the fabric does not work, and why single nodes are not in it. It logs each problem once.
type problems struct {
	log logrus.FieldLogger

	mu      sync.Mutex
	overall string
	byNode  map[string]string // by node ID
}

// get returns the problem of the whole fabric and that of one node. Either may be empty.
func (p *problems) get(nodeID string) (overall, node string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.overall, p.byNode[nodeID]
}

// setOverall records why the fabric does not work. An empty text means that it does.
func (p *problems) setOverall(problem string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if problem != "" && problem != p.overall {
		p.log.Warnf("The overlay fabric is not well: %s", problem)
	}
	p.overall = problem
}

// setNode records why a node is not in the fabric. An empty text clears that.
func (p *problems) setNode(e *view.Engine, problem string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if problem == "" {
		delete(p.byNode, e.ID)
		return
	}
	if problem != p.byNode[e.ID] {
		p.log.Warnf("Node %s gets no containers that need an overlay network: %s", e.Name(), problem)
	}
	p.byNode[e.ID] = problem
}
