package access

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/wire/pace"
	"github.com/shoal-cluster/shoal/internal/wire/serve"
)

const (
	// maxStaleness is how long a manager goes on serving contexts after it was last known to be
	// up to date. It outlasts several elections.
	maxStaleness = 15 * time.Second

	informedPatience = 5 * time.Second
	informedPoll     = 50 * time.Millisecond

	askForAnother = "ask the cluster's operator for a new one"
)

type grantKey struct{}

// GrantOf returns the grant under which a request came through a gate, if it did.
func GrantOf(r *http.Request) (store.Grant, bool) {
	grant, ok := r.Context().Value(grantKey{}).(store.Grant)
	return grant, ok
}

// Guard lets a request on the gate's port reach api for as long as its grant lasts, and this
// manager would have heard of a revocation.
func (g *Gate) Guard(api http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		informed := g.awaitInformed(r.Context())
		switch grant, granted := g.config.Store.Grant(serialOf(r)); {
		case !informed:
			g.turnAway(w, r, http.StatusServiceUnavailable, "cannot be checked",
				"this manager is out of touch with the primary, and might not know of a revocation. Use another manager, or this one's local socket")
		case !granted:
			g.turnAway(w, r, http.StatusForbidden, "has been revoked", askForAnother)
		case grant.Suspended:
			g.turnAway(w, r, http.StatusForbidden, "is suspended",
				"the cluster was restored or recovered. Ask its operator to run `shoal context reinstate "+grant.Name+"`")
		case time.Now().After(grant.Expires): // on a connection from before
			g.turnAway(w, r, http.StatusForbidden, "has expired", askForAnother)
		default:
			lapsed, release := g.whenLapsed(grant)
			r, done := serve.Until(lapsed, r.WithContext(context.WithValue(r.Context(), grantKey{}, grant)))
			defer release()
			defer done()
			api.ServeHTTP(w, r)
		}
	})
}

// trustedUntil returns when the grants that this manager knows become too old to go by.
func (g *Gate) trustedUntil() time.Time { return g.config.Store.CurrentAsOf().Add(maxStaleness) }

// awaitInformed reports whether the grants are recent. It gives a manager that has just
// started the time to hear from the primary.
func (g *Gate) awaitInformed(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, informedPatience)
	defer cancel()
	return pace.Until(ctx, informedPoll, func() bool { return time.Now().Before(g.trustedUntil()) })
}

// whenLapsed returns a context that ends when the grant expires, is revoked, or can no longer be checked.
func (g *Gate) whenLapsed(grant store.Grant) (context.Context, context.CancelFunc) {
	ctx, lapse := context.WithDeadline(context.Background(), grant.Expires)
	go func() {
		defer lapse()
		for ctx.Err() == nil {
			changed, left := g.config.Store.Changed(), time.Until(g.trustedUntil())
			if _, granted := g.config.Store.Grant(grant.Serial); !granted || left <= 0 {
				return
			}
			select {
			case <-changed:
			case <-time.After(left):
			case <-ctx.Done():
			}
		}
	}()
	return ctx, lapse
}

func (g *Gate) turnAway(w http.ResponseWriter, r *http.Request, status int, why, advice string) {
	name := r.TLS.PeerCertificates[0].Subject.CommonName
	g.config.Log.WithFields(logrus.Fields{"client": "context " + name, "from": r.RemoteAddr, "method": r.Method, "path": r.URL.Path}).Info("Refused a context that ", why)
	serve.Refusal(status, fmt.Sprintf("context %s %s: %s", name, why, advice)).ServeHTTP(w, r)
}
