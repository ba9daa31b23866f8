package gateway_test

import (
	"net"
	"net/netip"
	"os"
	"runtime"
	"testing"

	"github.com/shoal-cluster/shoal/internal/resource/gateway"
)

// newGateway returns one on an address of its own, where every port is free.
func newGateway(t *testing.T) *gateway.Gateway {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip("only Linux answers at all of 127.0.0.0/8")
	}
	g := gateway.New(gateway.Config{Addr: netip.AddrFrom4([4]byte{127, 252, byte(os.Getpid()), 1})})
	t.Cleanup(g.Close)
	return g
}

func TestAllocateGivesNoPortTwiceAndRestsFreedOnes(t *testing.T) {
	g := newGateway(t)
	given := map[uint16]bool{}
	for i := range 200 {
		port, ok := g.Allocate(0, 0)
		if !ok || given[port] || port < 20000 || port > 29999 {
			t.Fatalf("got %d, %t after %v", port, ok, given)
		}
		if given[port] = true; i%2 == 0 {
			g.Release([]uint16{port})
		}
	}
}

func TestAllocateFromARange(t *testing.T) {
	g := newGateway(t)
	expect := func(want uint16) {
		t.Helper()
		if port, ok := g.Allocate(65533, 65535); port != want || ok != (want != 0) {
			t.Fatalf("got %d, %t; want %d", port, ok, want)
		}
	}
	stranger, err := net.Listen("tcp", netip.AddrPortFrom(g.Addr, 65534).String())
	if err != nil {
		t.Fatal(err)
	}
	defer stranger.Close()
	expect(65533)
	expect(65535)
	expect(0)
	g.Release([]uint16{65533})
	expect(65533)
}

func TestGatewayThatIsOffLeavesPortsToEngines(t *testing.T) {
	var off *gateway.Gateway
	if port, ok := off.Allocate(0, 0); ok {
		t.Errorf("got port %d", port)
	}
}
