package cluster

import (
	"context"
	"errors"

	"github.com/containerd/errdefs"

	"github.com/shoal-cluster/shoal/internal/binds"
	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/images"
	"github.com/shoal-cluster/shoal/internal/queue"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/tie"
	"github.com/shoal-cluster/shoal/scheduler/node"
)

// harmlessRetries is how many more times a create is tried after failures that
// are known to have made no container and to be no fault of the request.
const harmlessRetries = 2

// hindsight is what the earlier tries of one create have shown.
type hindsight struct {
	retries, harmless int // how many are left

	ticket       *queue.Ticket // nil unless the create may wait
	ports        []uint16      // held at the gateway
	requirements []node.Requirement
	survey       *binds.Survey // nil while the first choice may have the host paths
	failure      error         // the last one
	failedOn     *engine.Engine
}

// learn notes a failure on e, and reports whether the create is worth another try.
func (c *Cluster) learn(ctx context.Context, h *hindsight, job *creation, e *engine.Engine, err error) bool {
	if errors.Is(err, binds.ErrNotThere) {
		h.survey = c.binds.Survey(ctx, job.hostPaths)
		return true
	}
	if errors.Is(err, store.ErrNotPrimary) {
		return false
	}
	h.failure, h.failedOn = err, e
	elsewhere := node.Requirement{Unmet: "failed this create", Met: func(n *node.Node) bool { return n.ID != e.ID }}
	left := &h.harmless
	switch {
	case errors.Is(err, errStaleView):
	case errors.Is(err, images.ErrNotCopied):
		holders := job.image.Holders()
		h.requirements = append(h.requirements, node.Requirement{Unmet: "lacked the image", Met: func(n *node.Node) bool { return holders[n.ID] }})
	case errors.Is(err, engine.ErrUnreachable), errors.Is(err, tie.ErrNotHere):
		h.requirements = append(h.requirements, elsewhere)
	case engine.Refused(err) && errdefs.IsInternal(err):
		h.requirements, left = append(h.requirements, elsewhere), &h.retries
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
