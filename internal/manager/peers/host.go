package peers

import (
	"context"
	"errors"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/shoal-cluster/shoal/internal/manager/access"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/store/identity"
	"github.com/shoal-cluster/shoal/internal/wire/pace"
)

var (
	// ErrRemoved ends a manager that no longer belongs. Starting it again cannot help.
	ErrRemoved  = errors.New("this manager was removed from the cluster: to add the machine again, give it an empty --data-dir")
	errOutdated = errors.New("the cluster was recovered or restored without this manager: " +
		"start it with what `shoal token --manager` prints now")
	errOvertaken = errors.New("the manager that answered is from before the cluster was recovered or restored: stop it")
)

// Host answers the other managers. It is an agent.Peers.
type Host struct {
	Link  *Link
	Store *store.Store
	// Generation is that of this manager's authority.
	Generation int64
	// API serves the requests that other managers pass on.
	API http.Handler

	serving atomic.Int64 // requests that API has yet to finish
}

// admit keeps out a manager whose log has parted from ours, and one that was removed.
func (h *Host) admit(peer identity.Peer) error {
	switch {
	case peer.Generation < h.Generation:
		return errOutdated
	case peer.Generation > h.Generation:
		return errOvertaken
	case h.Store.Dismissed(peer.ID):
		return ErrRemoved
	}
	return nil
}

// IsManager reports whether the node with the given ID shares the store.
func (h *Host) IsManager(id string) bool { return h.Store.IsManager(id) }

// ServeStore carries the log between the two managers' stores.
func (h *Host) ServeStore(ctx context.Context, peer identity.Peer, conn net.Conn) {
	if h.admit(peer) == nil {
		h.Link.streams.serve(ctx, conn)
	}
}

// ServePeer answers another manager's request.
func (h *Host) ServePeer(w http.ResponseWriter, r *http.Request, peer identity.Peer) {
	switch err := h.admit(peer); {
	case errors.Is(err, ErrRemoved):
		http.Error(w, err.Error(), http.StatusGone)
	case err != nil:
		http.Error(w, err.Error(), http.StatusForbidden)
	case r.URL.Path == enlistPath:
		h.enlist(w, r, peer)
	default:
		h.serving.Add(1)
		defer h.serving.Add(-1)
		h.API.ServeHTTP(w, access.WithCaller(r, takeCaller(r.Header)))
	}
}

// Drain returns when the requests that other managers have passed on are done, or ctx has ended.
func (h *Host) Drain(ctx context.Context) {
	pace.Until(ctx, 10*time.Millisecond, func() bool { return h.serving.Load() == 0 })
}
