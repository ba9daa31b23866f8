package access

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/shoal-cluster/shoal/internal/serve"
	"github.com/shoal-cluster/shoal/internal/store"
)

type grantKey struct{}

// GrantOf returns the grant under which a request came through a gate, if it did.
func GrantOf(r *http.Request) (store.Grant, bool) {
	grant, ok := r.Context().Value(grantKey{}).(store.Grant)
	return grant, ok
}

// Guard lets a request on the gate's port reach api for as long as its grant lasts.
func (g *Gate) Guard(api http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		grant, granted := g.config.Store.Grant(serialOf(r))
		switch primary, _ := g.config.Store.Primary(); {
		case !granted && primary == "":
			g.turnAway(w, r, "has been revoked, or is newer than what this manager knows without a primary")
		case !granted:
			g.turnAway(w, r, "has been revoked")
		case time.Now().After(grant.Expires): // on a connection from before
			g.turnAway(w, r, "has expired")
		default:
			lapsed, release := g.whenLapsed(grant)
			r, done := serve.Until(lapsed, r.WithContext(context.WithValue(r.Context(), grantKey{}, grant)))
			defer release()
			defer done()
			api.ServeHTTP(w, r)
		}
	})
}

// whenLapsed returns a context that ends when the grant expires or is revoked.
func (g *Gate) whenLapsed(grant store.Grant) (context.Context, context.CancelFunc) {
	ctx, lapse := context.WithDeadline(context.Background(), grant.Expires)
	go func() {
		defer lapse()
		_ = g.config.Store.Await(ctx, func() bool { // which fails only once ctx has ended
			_, granted := g.config.Store.Grant(grant.Serial)
			return !granted
		})
	}()
	return ctx, lapse
}

func (g *Gate) turnAway(w http.ResponseWriter, r *http.Request, why string) {
	name := r.TLS.PeerCertificates[0].Subject.CommonName
	g.config.Log.WithFields(logrus.Fields{"client": "context " + name, "from": r.RemoteAddr, "method": r.Method, "path": r.URL.Path}).Info("Refused a context that ", why)
	serve.Refusal(http.StatusForbidden, fmt.Sprintf("context %s %s: ask the cluster's operator for a new one", name, why)).ServeHTTP(w, r)
}
