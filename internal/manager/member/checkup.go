package member

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/shoal-cluster/shoal/internal/agent"
	"github.com/shoal-cluster/shoal/internal/observe/doctor"
	"github.com/shoal-cluster/shoal/internal/observe/metrics"
	"github.com/shoal-cluster/shoal/internal/wire/listen"
	"github.com/shoal-cluster/shoal/internal/wire/serve"
)

// A checkup is a question from `shoal health` or `shoal doctor` to the agent or manager on the
// same machine, over a socket in the data folder.
const (
	// FindingsPath is where an agent answers with what is wrong with it.
	FindingsPath = "/findings"
	// CheckupTimeout is how long to wait for a member to say whether it is ready.
	CheckupTimeout = 5 * time.Second
)

// ServeCheckups returns the part that serves routes on the data folder's socket for checkups.
func ServeCheckups(home *Home, routes http.Handler, log logrus.FieldLogger) Part {
	return func(ctx context.Context) error {
		listener, err := listen.Policy{}.Open(ctx, "unix://"+home.CheckupSocket())
		if err != nil { // for example, the folder's path is too long for a socket
			log.WithError(err).Warnf("Cannot listen on %s, "+
				"so `shoal health` and `shoal doctor` will not find this process", home.CheckupSocket())
			return nil
		}
		return serve.HTTP(ctx, &http.Server{Handler: routes, ReadHeaderTimeout: 30 * time.Second}, 0, log, listener)
	}
}

// checkups returns an agent's routes for checkups.
func (m *Member) checkups() http.Handler {
	routes := metrics.Probes(func() error {
		ctx, cancel := context.WithTimeout(context.Background(), CheckupTimeout/2)
		defer cancel()
		if err := m.Agent.ReachEngine(ctx); err != nil {
			return fmt.Errorf("the agent cannot reach its engine: %w", err)
		}
		if m.Agent.Contact() != agent.InUse || !m.Gossip.HasManager() {
			return errors.New("the agent is not in touch with a manager: see `shoal doctor`")
		}
		return nil
	})
	routes.HandleFunc("GET "+FindingsPath, func(w http.ResponseWriter, r *http.Request) {
		found := doctor.Agent{Server: m.Agent, Gossip: m.Gossip, Advertised: m.Address.TLS()}.Examine(r.Context())
		_ = json.NewEncoder(w).Encode(found) // a client that has gone cannot be told
	})
	return routes
}
