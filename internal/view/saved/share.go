package saved

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/shoal-cluster/shoal/internal/manager/access"
	"github.com/shoal-cluster/shoal/internal/manager/peers"
	"github.com/shoal-cluster/shoal/internal/view"
)

const (
	sharePath = "/shoal/v1/managers/views"
	// viewsPerAnswer bounds an answer. The next question gets the others.
	viewsPerAnswer  = 64
	maxQuestionSize = 16 << 20
)

// A question has, by node ID, the Time of the view that the asking manager has.
type question map[string]time.Time

// Share answers the questions of Fetch, and passes other requests to next. Only other managers may reach it. The
// function lookup returns a node's engine, or nil.
func Share(lookup func(nodeID string) *view.Engine, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != sharePath {
			next.ServeHTTP(w, r)
			return
		}
		var asked question
		if err := json.NewDecoder(io.LimitReader(r.Body, maxQuestionSize)).Decode(&asked); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		newer := map[string]view.Snapshot{}
		for id, theirs := range asked {
			if e := lookup(id); e != nil && len(newer) < viewsPerAnswer && e.Mirror.ChangedAt().After(theirs) {
				if snapshot, ok := e.Mirror.Snapshot(); ok {
					newer[id] = snapshot
				}
			}
		}
		_ = json.NewEncoder(w).Encode(newer) // a manager that has gone cannot be told
	})
}

// Fetch asks another manager for its views of engines that are not healthy, and restores those that are newer than
// ours. The other manager may have seen a node while this one was down, or may reach a node that this one cannot.
func Fetch(ctx context.Context, via http.RoundTripper, managerID string, engines []*view.Engine) error {
	ours := question{}
	for _, e := range engines {
		ours[e.ID] = e.Mirror.ChangedAt()
	}
	body, err := json.Marshal(ours)
	if err != nil {
		return err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, sharePath, bytes.NewReader(body))
	if err != nil {
		return err
	}
	peers.Address(req, managerID, access.Caller{})
	resp, err := via.RoundTrip(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	var newer map[string]view.Snapshot
	if err := json.NewDecoder(resp.Body).Decode(&newer); err != nil {
		return fmt.Errorf("%s: %w", resp.Status, err)
	}
	for _, e := range engines {
		// Restore restarts a load that is under way. Two managers that are both loading a slow node could restart each
		// other's loads forever.
		if snapshot := newer[e.ID]; snapshot.Time.After(e.Mirror.ChangedAt()) && !e.Loading() {
			if err := e.Restore(snapshot); err != nil {
				return err
			}
		}
	}
	return nil
}
