package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/spf13/cobra"

	"github.com/shoal-cluster/shoal/internal/agent"
	"github.com/shoal-cluster/shoal/internal/observe/doctor"
	"github.com/shoal-cluster/shoal/internal/observe/metrics"
	"github.com/shoal-cluster/shoal/internal/observe/report"
	"github.com/shoal-cluster/shoal/internal/store/datadir"
	"github.com/shoal-cluster/shoal/internal/wire/listen"
	"github.com/shoal-cluster/shoal/internal/wire/serve"
)

const (
	findingsPath  = "/findings"
	healthTimeout = 5 * time.Second
)

// serveCheckups is the part that answers `shoal health` and `shoal doctor` on this machine.
func serveCheckups(home *home, routes http.Handler, log logrus.FieldLogger) part {
	return func(ctx context.Context) error {
		listener, err := listen.Policy{}.Open(ctx, "unix://"+home.CheckupSocket())
		if err != nil { // as when the folder's path is too long for a socket
			log.WithError(err).Warnf("Cannot listen on %s, so `shoal health` and `shoal doctor` will not find this process", home.CheckupSocket())
			return nil
		}
		return serve.HTTP(ctx, &http.Server{Handler: routes, ReadHeaderTimeout: headerTimeout}, 0, log, listener)
	}
}

// checkups are an agent's routes.
func (m *member) checkups() http.Handler {
	routes := metrics.Probes(func() error {
		ctx, cancel := context.WithTimeout(context.Background(), healthTimeout/2)
		defer cancel()
		if err := m.agent.ReachEngine(ctx); err != nil {
			return fmt.Errorf("the agent cannot reach its engine: %w", err)
		}
		if m.agent.Standing() != agent.InUse || !m.gossip.HasManager() {
			return errors.New("the agent is not in touch with a manager: see `shoal doctor`")
		}
		return nil
	})
	routes.HandleFunc("GET "+findingsPath, func(w http.ResponseWriter, r *http.Request) {
		found := doctor.Agent{Server: m.agent, Gossip: m.gossip, Advertised: m.endpoint.TLS()}.Examine(r.Context())
		_ = json.NewEncoder(w).Encode(found) // a client that has gone cannot be told
	})
	return routes
}

// checkUp returns what the manager or agent that runs in dir answers at path.
func checkUp(ctx context.Context, dir *datadir.Dir, path string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://localhost"+path, nil)
	if err != nil {
		return nil, err
	}
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", dir.CheckupSocket())
	}
	response, err := (&http.Transport{DialContext: dial, DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return nil, fmt.Errorf("no manager or agent answers in %s (--data-dir): %w", dir.Path(), err)
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = errors.New(strings.TrimSpace(string(answer)))
	}
	return answer, err
}

// askAgent has the agent that runs in dir, if one does, examine itself.
func askAgent(ctx context.Context, dir *datadir.Dir) (found []report.Finding, answered bool) {
	answer, err := checkUp(ctx, dir, findingsPath)
	answered = err == nil && json.Unmarshal(answer, &found) == nil
	return found, answered
}

func newHealthCommand(con *console) *cobra.Command {
	var dataDir dataDirFlag
	cmd := &cobra.Command{
		Use:   "health",
		Short: "Exit with 0 if this machine's manager or agent is ready",
		Long: `Exit with 0 if the manager or agent in the data folder is ready, and otherwise say
why not. A manager is ready once it has a primary and has read its engines. An
agent is ready while it reaches its engine and is in touch with a manager.`,
		Example: "  shoal health",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			dir, err := dataDir.open(datadir.Open)
			if err != nil {
				return err
			}
			ctx, cancel := context.WithTimeoutCause(cmd.Context(), healthTimeout, fmt.Errorf("no answer within %s", healthTimeout))
			defer cancel()
			if _, err := checkUp(ctx, dir, "/readyz"); err != nil {
				return err
			}
			return con.println("ready")
		},
	}
	dataDir.register(cmd.Flags())
	return cmd
}
