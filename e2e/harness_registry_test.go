package e2e

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/shoal-cluster/shoal/internal/testkit/lab"
	"github.com/shoal-cluster/shoal/internal/testkit/lab/labtest"
)

const registryConfig = `version: 0.1
storage: {filesystem: {rootdirectory: %q}}
http: {addr: %q}
`

// The one account of a private registry, which takes its password only as a bcrypt hash.
const (
	registryUser     = "ann"
	registryPassword = "open-sesame-7"
	registryHash     = "$2b$04$ShoalTestRegistrySalt.LhgExnjUTt7xkP2JYVo56RFV314KNoa"
)

var registriesStarted atomic.Uint32

// startRegistry runs an empty registry on the hub until the test ends, and returns its address.
func (c *cluster) startRegistry(t *testing.T) string {
	t.Helper()
	return c.serveRegistry(t, "")
}

// startPrivateRegistry is startRegistry for one that only registryUser may read or write.
func (c *cluster) startPrivateRegistry(t *testing.T) string {
	t.Helper()
	accounts := filepath.Join(t.TempDir(), "htpasswd")
	check(t, os.WriteFile(accounts, []byte(registryUser+":"+registryHash+"\n"), 0o600))
	return c.serveRegistry(t, fmt.Sprintf("auth: {htpasswd: {realm: lab, path: %q}}\n", accounts))
}

func (c *cluster) serveRegistry(t *testing.T, moreConfig string) string {
	t.Helper()
	program := lab.Tool("bin/docker-registry")
	if _, err := os.Stat(program); err != nil {
		labtest.CannotRun(t, err)
	}
	addr := netip.AddrPortFrom(c.Hub.Addr(), uint16(5000+registriesStarted.Add(1))).String()
	dir := t.TempDir()
	config := filepath.Join(dir, "config.yml")
	check(t, os.WriteFile(config, fmt.Appendf(nil, registryConfig+"%s", dir, addr, moreConfig), 0o600))
	registry, err := c.Hub.Start("registry", program, "serve", config)
	check(t, err)
	t.Cleanup(registry.Kill)
	check(t, registry.Await(t.Context(), func(ctx context.Context) error {
		conn, err := c.Hub.DialContext(ctx, "tcp", addr)
		if err != nil {
			return err
		}
		return conn.Close()
	}))
	return addr
}
