package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"

	"github.com/spf13/cobra"

	"github.com/shoal-cluster/shoal/internal/manager/member"
	"github.com/shoal-cluster/shoal/internal/store/datadir"
)

func newHealthCommand(con *console) *cobra.Command {
	var dataDir dataDirFlag
	return withFlags(&cobra.Command{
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
			late := fmt.Errorf("no answer within %s", member.CheckupTimeout)
			ctx, cancel := context.WithTimeoutCause(cmd.Context(), member.CheckupTimeout, late)
			defer cancel()
			if _, err := checkUp(ctx, dir, "/readyz"); err != nil {
				return err
			}
			return con.println("ready")
		},
	}, dataDir.register)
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
