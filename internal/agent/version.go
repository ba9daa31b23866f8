package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"

	"github.com/docker/docker/api/types"
)

const maxVersionSize = 1 << 20

// ErrNotDocker marks a socket at which something else than a Docker engine answers. What
// imitates the API differs in events, images and networks, and would give wrong results.
var ErrNotDocker = errors.New("this is not a Docker engine")

// ReadVersion decodes the answer to GET /version, and fails unless it is a Docker engine's.
func ReadVersion(resp *http.Response) (version types.Version, err error) {
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxVersionSize))
	if err != nil {
		return version, err
	}
	notDocker := func(format string, args ...any) error {
		return fmt.Errorf("%w: %s; give Shoal the socket or address of dockerd", ErrNotDocker, fmt.Sprintf(format, args...))
	}
	ok := resp.StatusCode == http.StatusOK
	if !ok && resp.StatusCode != http.StatusNotFound { // an engine's own refusal, or a proxy's
		return version, fmt.Errorf("GET /version is answered with %s: %.200s", resp.Status, strings.TrimSpace(string(body)))
	}
	if !ok || json.Unmarshal(body, &version) != nil || version.APIVersion == "" {
		return version, notDocker("it does not answer GET /version with an API version")
	}
	var components []string
	for _, component := range version.Components {
		components = append(components, component.Name)
	}
	switch {
	case strings.HasPrefix(version.Version, "swarm/"):
		return version, notDocker("it is a cluster's manager (%.40s)", version.Version)
	case resp.Header.Get("Libpod-Api-Version") != "" || strings.Contains(strings.ToLower(fmt.Sprint(version.Platform.Name, components)), "podman"):
		return version, notDocker("it is Podman %.40s", version.Version)
	case len(components) > 0 && !slices.Contains(components, "Engine"):
		return version, notDocker("it is %.40s %.40s", components[0], version.Version)
	}
	return version, nil
}

// logIfNotDocker says on the node's own machine why the managers turn its engine away.
func (s *Server) logIfNotDocker(ctx context.Context) {
	if s.config.Engine == nil {
		return
	}
	if err := s.ReachEngine(ctx); errors.Is(err, ErrNotDocker) {
		s.config.Log.WithError(err).Errorf("The managers will not use %s", s.config.Engine)
	}
}

// ReachEngine fails unless a Docker engine answers at the agent's socket.
func (s *Server) ReachEngine(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, exchangeTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://engine/version", nil)
	if err != nil {
		return err
	}
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) { return s.config.Engine.dial(ctx) }
	resp, err := (&http.Transport{DialContext: dial, DisableKeepAlives: true}).RoundTrip(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	_, err = ReadVersion(resp)
	return err
}
