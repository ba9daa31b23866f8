package gateway

import (
	"net/netip"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/docker/go-connections/nat"

	"github.com/shoal-cluster/shoal/internal/view"
)

func TestGatewayWaitsForItsOwnEngineOnlySoLong(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := New(Config{Addr: netip.MustParseAddr("127.0.0.1")})
		defer g.Close()
		pool := view.NewPool(view.Policy{})
		defer pool.Close()
		e := pool.New("n1", "n1", "192.0.2.1:7951", nil)
		web := &view.Container{Engine: e, HostPorts: nat.PortMap{"80/tcp": {{HostPort: "18080"}}}}
		waits := func() bool { return strings.Contains(strings.Join(g.Warnings(web), ""), "yet to be read") }
		go g.BeginAtLatest(t.Context())
		for _, want := range []bool{true, false} {
			<-time.After(ownEngineTimeout * 2 / 3)
			if got := waits(); got != want {
				t.Errorf("the gateway waits: %t, want %t", got, want)
			}
		}
	})
}
