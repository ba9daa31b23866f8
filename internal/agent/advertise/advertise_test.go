package advertise

import (
	"net/netip"
	"strings"
	"testing"
)

// fake builds a machine from interfaces written as "eth0 10.0.0.2/24". The one
// named by gateway has the default route.
func fake(gateway string, ifaces ...string) machine {
	var m machine
	var subnets []netip.Prefix
	for _, line := range append(ifaces, "lo 127.0.0.1/8") {
		name, cidr, _ := strings.Cut(line, " ")
		subnet := netip.MustParsePrefix(cidr)
		subnets = append(subnets, subnet)
		m.addresses = append(m.addresses, address{ip: subnet.Addr(), iface: name})
	}
	m.route = func(to netip.Addr) (from netip.Addr) {
		for i, a := range m.addresses {
			if subnets[i].Contains(to) {
				return a.ip
			}
			if a.iface == gateway && a.ip.Is4() == to.Is4() {
				from = a.ip
			}
		}
		return from
	}
	return m
}

const (
	public  = "eth0 198.51.100.7/24"
	lan     = "eth1 192.168.1.5/24"
	docker0 = "docker0 172.17.0.1/16"
)

func TestChoose(t *testing.T) {
	tests := []struct {
		name    string
		machine machine
		seeds   []string
		want    string
	}{
		{"public only", fake("eth0", public), nil, "198.51.100.7"},
		{"public only, with a seed", fake("eth0", public), []string{"10.0.0.1:7950"}, "198.51.100.7"},
		{"docker0 and LAN", fake("eth1", docker0, lan), nil, "192.168.1.5"},
		{
			"docker0 and LAN, no default route",
			fake("", docker0, "br-1f2e 172.18.0.1/16", lan, "eth1 fe80::1/64"), nil, "192.168.1.5",
		},
		{"the seed beats the default route", fake("eth0", public, lan), []string{"192.168.1.1"}, "192.168.1.5"},
		{"the first seed has no route", fake("", public, lan), []string{"10.0.0.1:1", "192.168.1.1:1"}, "192.168.1.5"},
		{"no seed has a route", fake("", docker0, lan), []string{"10.0.0.1:1"}, "192.168.1.5"},
		{"a seed behind the bridge", fake("eth1", docker0, lan), []string{"172.17.0.2:1"}, "172.17.0.1"},
		{"a seed on loopback", fake("eth1", lan), []string{"127.0.0.1:1"}, "127.0.0.1"},
		{"seeds on loopback and elsewhere", fake("eth1", lan), []string{"127.0.1.1:1", "192.168.1.1:1"}, "192.168.1.5"},
		{"an IPv6 seed", fake("eth1", lan, "eth1 fd00::5/64"), []string{"[fd00::1]:1"}, "fd00::5"},
		{"IPv6 only", fake("eth0", docker0, "eth0 fd00::5/64"), nil, "fd00::5"},
		{"both families, no default route", fake("", "eth1 fd00::5/64", lan), nil, "192.168.1.5"},
	}
	for _, tt := range tests {
		if got, err := tt.machine.choose(tt.seeds); err != nil || got.String() != tt.want {
			t.Errorf("%s: got %v, %v; want %s", tt.name, got, err, tt.want)
		}
	}
}

func TestChooseRefusesToGuess(t *testing.T) {
	for want, m := range map[string]machine{
		"172.17.0.1 (docker0, a container bridge)": fake("", docker0),
		"198.51.100.7 (eth0), 192.168.1.5 (eth1)":  fake("", public, lan),
		"only loopback": fake(""),
	} {
		_, err := m.choose(nil)
		if err == nil || !strings.Contains(err.Error(), "--advertise") || !strings.Contains(err.Error(), want) {
			t.Errorf("got error %v, want one with --advertise and %q", err, want)
		}
	}
}

func TestChooseOnThisMachine(t *testing.T) {
	if got, err := Choose([]string{"127.0.0.1:7950"}); err != nil || !got.IsLoopback() {
		t.Errorf("got %v, %v; want loopback", got, err)
	}
}
