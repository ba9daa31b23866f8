package cluster

import (
	"errors"

	"github.com/containerd/errdefs"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/placement/queue"
	"github.com/shoal-cluster/shoal/internal/resource/binds"
	"github.com/shoal-cluster/shoal/internal/resource/images"
	"github.com/shoal-cluster/shoal/internal/resource/locality"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/scheduler/node"
)

// These are how many more times a create is tried after failures that have made no container:
// those that are known to be no fault of the request, and those that may be.
const (
	harmlessRetries = 8
	unclearRetries  = 2
)

// hindsight is what the earlier tries of one create have shown.
type hindsight struct {
	retries, harmless int // how many are left

	images       *images.Keeper // nil for a dry run
	ticket       *queue.Ticket  // nil unless the create may wait
	name         *claim         // holds the name from one try to the next
	ports        []uint16       // held at the gateway
	requirements []node.Requirement
	paths        *binds.Search // nil without host paths
	failure      error         // the last one
	failedOn     *engine.Engine
	// suspects have failed the create for a cause that may lie in the request.
	suspects map[*engine.Engine]error
}

// succeeded counts the unclear failures against their nodes, as the request has proved sound.
func (h *hindsight) succeeded() {
	for e, err := range h.suspects {
		e.Failed(engine.Create, err)
	}
}

// learn notes a failure on e, and reports whether the create is worth another try.
func (c *Cluster) learn(h *hindsight, job *creation, e *engine.Engine, err error) bool {
	if errors.Is(err, binds.ErrNotThere) {
		return true
	}
	if errors.Is(err, store.ErrNotPrimary) {
		return false
	}
	if errors.Is(err, errOvertaken) {
		h.harmless--
		return h.harmless >= 0
	}
	h.failure, h.failedOn = err, e
	elsewhere := node.Requirement{Unmet: "failed this create", Met: func(n *node.Node) bool { return n.ID != e.ID }}
	left := &h.harmless
	switch blame := engine.BlameFor(err); {
	case blame == engine.BlameNode:
		e.Failed(engine.Create, err)
		h.requirements = append(h.requirements, elsewhere)
	case errors.Is(err, errStaleView):
	case errors.Is(err, images.ErrNotCopied) && !e.Status().Trouble.PassedOver:
		holders := job.image.Holders()
		h.requirements = append(h.requirements, node.Requirement{Unmet: "lacked the image", Met: func(n *node.Node) bool { return holders[n.ID] }})
	case errors.Is(err, engine.ErrUnreachable), errors.Is(err, locality.ErrNotHere), errors.Is(err, images.ErrNotCopied), blame == engine.BlameMismatch:
		h.requirements = append(h.requirements, elsewhere)
	case engine.Refused(err) && errdefs.IsInternal(err):
		h.requirements, left = append(h.requirements, elsewhere), &h.retries
		if blame == engine.BlameUnclear {
			h.suspects[e] = err
		}
	default:
		return false
	}
	*left--
	return *left >= 0
}

// explain returns the error for a create that could not be placed. After a
// failure, that is the reason why no node is left.
func (h *hindsight) explain(job *creation, refusal error) error {
	switch {
	case h.failure == nil || !errdefs.IsUnavailable(refusal) || errors.Is(refusal, store.ErrNotPrimary):
		return refusal
	case errors.Is(h.failure, images.ErrNotCopied) && job.image.InRegistry() && h.failedOn.Healthy():
		return job.image.MissingOn(h.failedOn) // the client can pull it there instead
	}
	return h.failure
}
