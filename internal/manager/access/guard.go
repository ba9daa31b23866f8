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
	// maxStaleness is how long a manager goes on serving contexts after its store was last known
	// to be up to date. That is long enough for several elections.
	maxStaleness = 15 * time.Second

	// A manager that has just started gets catchUpTimeout to hear from the primary.
	catchUpTimeout = 5 * time.Second
	catchUpPoll    = 50 * time.Millisecond

	askForAnother = "ask the cluster's operator for a new one"
)

// Guard returns the handler for the gate's port. It passes a request to api if the client's
// certificate has a valid grant. It cuts the request off when that grant expires or is revoked, or
// when this manager falls so far behind that it could have missed a revocation.
func (g *Gate) Guard(api http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		current := g.awaitCurrentGrants(r.Context())
		switch grant, granted := g.config.Store.Access.Grant(r.TLS.PeerCertificates[0].SerialNumber.String()); {
		case !current:
			g.refuse(w, r, http.StatusServiceUnavailable, "cannot be checked",
				"this manager is out of touch with the primary, and might not know of a revocation. "+
					"Use another manager, or this one's local socket")
		case !granted:
			g.refuse(w, r, http.StatusForbidden, "has been revoked", askForAnother)
		case grant.Suspended:
			g.refuse(w, r, http.StatusForbidden, "is suspended",
				"the cluster was restored or recovered. Ask its operator to run `shoal context reinstate "+grant.Name+"`")
		case time.Now().After(grant.Expires): // TLS checked the date only when the connection was opened.
			g.refuse(w, r, http.StatusForbidden, "has expired", askForAnother)
		default:
			valid, release := g.whileValid(grant)
			defer release()
			r, done := serve.Until(valid, WithCaller(r, holderOf(grant)))
			defer done()
			api.ServeHTTP(w, r)
		}
	})
}

func holderOf(grant store.Grant) Caller {
	holder := Caller{Name: "context " + grant.Name, Role: Admin, Listener: ContextPort}
	if grant.ReadOnly {
		holder.Role = Reader
	}
	return holder
}

// trustedUntil returns when this manager's copy of the grants becomes too old to rely on.
func (g *Gate) trustedUntil() time.Time { return g.config.Store.Raft.CurrentAsOf().Add(maxStaleness) }

// awaitCurrentGrants reports whether this manager's copy of the grants is recent, or becomes so in time.
func (g *Gate) awaitCurrentGrants(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, catchUpTimeout)
	defer cancel()
	return pace.Until(ctx, catchUpPoll, func() bool { return time.Now().Before(g.trustedUntil()) })
}

// whileValid returns a context that ends when the grant expires, is revoked, or can no longer be checked.
func (g *Gate) whileValid(grant store.Grant) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithDeadline(context.Background(), grant.Expires)
	go func() {
		defer cancel()
		for ctx.Err() == nil {
			changed, left := g.config.Store.Raft.Changed(), time.Until(g.trustedUntil())
			if _, granted := g.config.Store.Access.Grant(grant.Serial); !granted || left <= 0 {
				return
			}
			select {
			case <-changed:
			case <-time.After(left):
			case <-ctx.Done():
			}
		}
	}()
	return ctx, cancel
}

func (g *Gate) refuse(w http.ResponseWriter, r *http.Request, status int, why, advice string) {
	client := "context " + r.TLS.PeerCertificates[0].Subject.CommonName
	fields := logrus.Fields{"client": client, "from": r.RemoteAddr, "method": r.Method, "path": r.URL.Path}
	g.config.Log.WithFields(fields).Info("Refused a context that ", why)
	serve.Refusal(status, fmt.Sprintf("%s %s: %s", client, why, advice)).ServeHTTP(w, r)
}
