package node

import (
	"math/rand/v2"
	"net/netip"
	"testing"
)

func tcp(first, last uint16) Port { return Port{Protocol: "tcp", First: first, Last: last} }

func at(ip string, p Port) Port {
	p.IP = netip.MustParseAddr(ip)
	return p
}

func dual(p Port) []Port { return []Port{at("0.0.0.0", p), at("::", p)} }

// firstRefused returns the first of want that canBind refuses, if any.
func firstRefused(canBind func(Binding) bool, want []Port) string {
	req := Request{Container: Container{Ports: want}}
	for _, b := range req.Bindings() {
		if !canBind(b) {
			return b.String()
		}
	}
	return ""
}

func TestCanBind(t *testing.T) {
	web, pair := tcp(80, 80), tcp(8000, 8001)
	for _, tc := range []struct {
		name       string
		held, want []Port
		refused    string
	}{
		{"same port", []Port{web}, []Port{tcp(79, 79), web}, "80/tcp"},
		{"other port", []Port{web}, []Port{tcp(81, 81)}, ""},
		{"other protocol", []Port{web}, []Port{{Protocol: "udp", First: 80, Last: 80}}, ""},
		{"no protocol is tcp", []Port{web}, []Port{{First: 80, Last: 80}}, "80/tcp"},
		{"port left to the engine", []Port{tcp(0, 0)}, []Port{tcp(0, 0)}, ""},
		{"last port", []Port{tcp(65535, 65535)}, []Port{tcp(65535, 65535)}, "65535/tcp"},

		{"two addresses", []Port{at("10.0.0.1", web)}, []Port{at("10.0.0.2", web)}, ""},
		{"same address", []Port{at("10.0.0.1", web)}, []Port{at("::ffff:10.0.0.1", web)}, "10.0.0.1:80/tcp"},
		{"all addresses held", []Port{at("::", web)}, []Port{at("fd00::1", web)}, "[fd00::1]:80/tcp"},
		{"all addresses wanted", []Port{at("10.0.0.1", web)}, []Port{at("0.0.0.0", web)}, "80/tcp"},

		{"range with one left", []Port{tcp(8000, 8000)}, []Port{pair}, ""},
		{"range used up", []Port{tcp(8000, 8000), tcp(8001, 8001)}, []Port{pair}, "8000-8001/tcp"},
		{"pending range takes one", []Port{pair}, []Port{pair}, ""},
		{"pending ranges take all", []Port{pair, pair}, []Port{pair}, "8000-8001/tcp"},
		{"pending range may take a fixed port", []Port{pair}, []Port{tcp(8001, 8001)}, "8001/tcp"},

		{"dual entries of a held port count once", dual(tcp(8000, 8000)), []Port{pair}, ""},
		{"dual entries of a held range count once", dual(pair), []Port{pair}, ""},
		{"dual entries of a wanted port count once", nil, dual(web), ""},
		{"dual entries of a wanted range count once", []Port{tcp(8000, 8000)}, dual(pair), ""},

		{"own ranges share", nil, []Port{pair, pair}, ""},
		{"own ranges compete", []Port{tcp(8000, 8000)}, []Port{pair, pair}, "8000-8001/tcp"},
		{"own port within own range", nil, []Port{pair, tcp(8001, 8001)}, ""},
		{"own port takes the last of own range", []Port{tcp(8000, 8000)}, []Port{pair, tcp(8001, 8001)}, "8000-8001/tcp"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			var n Node
			n.Add(&Container{Ports: tc.held})
			if got := firstRefused(n.CanBind, tc.want); got != tc.refused {
				t.Errorf("refused %q, want %q", got, tc.refused)
			}
		})
	}
}

func TestReleasedPortsAreContestedButFree(t *testing.T) {
	var n Node
	n.Add(&Container{Ports: []Port{tcp(8000, 8000)}})
	n.Add(&Container{Ports: []Port{tcp(8001, 8001)}, Released: true})

	for want, contested := range map[Port]bool{tcp(8001, 8001): true, tcp(8000, 8001): true, tcp(8000, 8002): false} {
		t.Run(want.String(), func(t *testing.T) {
			if firstRefused(n.CanBind, []Port{want}) != "" {
				t.Error("cannot bind")
			}
			if got := firstRefused(n.CanBindUncontested, []Port{want}) != ""; got != contested {
				t.Errorf("contested is %t, want %t", got, contested)
			}
		})
	}
}

func TestManyFixedPortsAreOneBindingWithTheSameVerdict(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	draw := func(width int) Port {
		first := uint16(1 + random.IntN(300))
		ips := []netip.Addr{{}, netip.MustParseAddr("10.0.0.1"), netip.MustParseAddr("10.0.0.2")}
		return Port{
			IP: ips[random.IntN(3)], Protocol: []string{"tcp", "udp"}[random.IntN(2)], First: first, Last: first + uint16(width),
		}
	}
	verdicts := map[bool]int{}
	for range 500 {
		var n Node
		n.Add(&Container{ID: "a", Ports: []Port{draw(0), draw(0), draw(10)}})
		var all Request
		want := true
		for range 2 * namedPorts {
			one := Request{Container: Container{Ports: []Port{draw(0)}}}
			all.Ports, want = append(all.Ports, one.Ports...), want && n.CanBind(one.Bindings()[0])
		}
		if bindings := all.Bindings(); len(bindings) != 1 || n.CanBind(bindings[0]) != want {
			t.Fatalf("%v gives %v, where one by one the ports fit: %t", all.Ports, bindings, want)
		}
		verdicts[want]++
	}
	if len(verdicts) != 2 {
		t.Errorf("the verdicts are all alike: %v", verdicts)
	}
}
