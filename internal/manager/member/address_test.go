package member

import (
	"net/netip"
	"testing"

	"github.com/sirupsen/logrus/hooks/test"

	"github.com/shoal-cluster/shoal/internal/store/datadir"
)

func TestResolve(t *testing.T) {
	ip := netip.MustParseAddr
	at := func(addr string, gossip, tls uint16) datadir.Address {
		return datadir.Address{IP: ip(addr), GossipPort: gossip, TLSPort: tls}
	}
	tests := []struct {
		name       string
		network    Network
		last, want datadir.Address
		warns      bool
	}{
		{name: "by the route to the seed", want: at("127.0.0.1", 7950, 7951)},
		{name: "the bound address", network: Network{Bind: ip("127.0.0.2")}, want: at("127.0.0.2", 7950, 7951)},
		{name: "as last time", last: at("127.0.0.1", 1, 2), want: at("127.0.0.1", 1, 2)},
		{
			name: "what is set wins", network: Network{Advertise: ip("192.0.2.1"), TLSPort: new(uint16(0))},
			last: at("127.0.0.1", 1, 2), want: at("192.0.2.1", 1, 0),
		},
		{name: "the machine has moved", last: at("203.0.113.77", 1, 2), want: at("127.0.0.1", 1, 2), warns: true},
	}
	for _, tt := range tests {
		log, logged := test.NewNullLogger()
		got, err := tt.network.Resolve(tt.last, []string{"127.0.0.1:1"}, log)
		check(t, err)
		if warned := logged.LastEntry() != nil; got != tt.want || warned != tt.warns {
			t.Errorf("%s: got %v, warned %t; want %v, %t", tt.name, got, warned, tt.want, tt.warns)
		}
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
