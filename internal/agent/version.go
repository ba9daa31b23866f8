package agent

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/docker/docker/api/types"
)

const maxVersionSize = 1 << 20

// apiVersion is strict, because a manager offers its engines' versions to clients, which put them in their paths.
var apiVersion = regexp.MustCompile(`^[0-9]{1,3}\.[0-9]{1,3}$`)

// ManagerComponent is the component of /version by which a manager can be told from an engine.
const ManagerComponent = "Shoal"

// ErrNotDocker means that something other than a Docker engine answers at a socket. Programs that imitate the API
// differ in their events, images and networks, so a cluster that used one would give wrong results.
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
	if !ok && resp.StatusCode != http.StatusNotFound { // An engine, or a proxy in front of it, has refused.
		return version, fmt.Errorf("GET /version is answered with %s: %.200s", resp.Status, bytes.TrimSpace(body))
	}
	if !ok || json.Unmarshal(body, &version) != nil || !apiVersion.MatchString(version.APIVersion) ||
		version.MinAPIVersion != "" && !apiVersion.MatchString(version.MinAPIVersion) {
		return version, notDocker("it does not answer GET /version with an API version")
	}
	var components []string
	for _, component := range version.Components {
		components = append(components, component.Name)
	}
	names := strings.ToLower(fmt.Sprint(version.Platform.Name, components))
	switch {
	case strings.HasPrefix(version.Version, "swarm/") || slices.Contains(components, ManagerComponent):
		return version, notDocker("it is a cluster's manager (%.40s)", version.Version)
	case resp.Header.Get("Libpod-Api-Version") != "" || strings.Contains(names, "podman"):
		return version, notDocker("it is Podman %.40s", version.Version)
	case len(components) > 0 && !slices.Contains(components, "Engine"):
		return version, notDocker("it is %.40s %.40s", components[0], version.Version)
	}
	return version, nil
}
