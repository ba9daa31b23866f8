package cluster

import (
	"net/netip"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/docker/go-connections/nat"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/resource/gateway"
)

func TestGatewayWaitsForItsOwnEngineOnlySoLong(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := &Cluster{gateway: gateway.New(gateway.Config{Addr: netip.MustParseAddr("127.0.0.1"), IsOwn: func(*engine.Engine) bool { return false }})}
		defer c.gateway.Close()
		web := &engine.Container{HostPorts: nat.PortMap{"80/tcp": {{HostPort: "18080"}}}}
		waits := func() bool { return strings.Contains(strings.Join(c.gateway.Warnings(web), ""), "yet to be read") }
		go c.beginGatewayAtLast(t.Context())
		for _, want := range []bool{true, false} {
			<-time.After(ownEnginePatience * 2 / 3)
			if got := waits(); got != want {
				t.Errorf("the gateway waits: %t, want %t", got, want)
			}
		}
	})
}
