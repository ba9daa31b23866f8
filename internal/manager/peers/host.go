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
	// ErrRemoved stops a manager that has been removed from the cluster. Starting it again cannot help.
	ErrRemoved = errors.New("this manager was removed from the cluster: " +
		"to add the machine again, give it an empty --data-dir")
	errPeerIsOlder = errors.New("the cluster was recovered or restored without this manager: " +
		"start it with what `shoal token --manager` prints now")
	errPeerIsNewer = errors.New("the manager that answered is from before the cluster was recovered or restored: stop it")
)

// Host answers the other managers. It is an agent.Peers.
type Host struct {
	Link  *Link
	Store *store.Store
	// Generation is that of this manager's certificate authority. It rises when the cluster is recovered or restored.
	Generation int64
	// API serves the requests that other managers forward.
	API http.Handler

	serving atomic.Int64 // requests that API has yet to finish
}

// admit refuses a manager of another generation, whose log has diverged from this one's, and
// a manager that was removed.
func (h *Host) admit(peer identity.Peer) error {
	switch {
	case peer.Generation < h.Generation:
		return errPeerIsOlder
	case peer.Generation > h.Generation:
		return errPeerIsNewer
	case h.Store.Managers.Dismissed(peer.ID):
		return ErrRemoved
	}
	return nil
}

// IsManager reports whether the node with the given ID shares the store.
func (h *Host) IsManager(id string) bool { return h.Store.Raft.IsManager(id) }

// ServeStore gives another manager's connection to Raft, and returns when Raft has finished with it.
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

// Drain returns when the requests that other managers have forwarded are done, or ctx has ended.
func (h *Host) Drain(ctx context.Context) {
	pace.Until(ctx, 10*time.Millisecond, func() bool { return h.serving.Load() == 0 })
}
