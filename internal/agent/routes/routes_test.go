package routes

import (
	"encoding/binary"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

// read returns what Read makes of a table whose routes are written as "DEVICE RANGE".
func read(t *testing.T, routes ...string) []netip.Prefix {
	t.Helper()
	table := []byte("Iface\tDestination\tGateway \tFlags\tRefCnt\tUse\tMetric\tMask\t\tMTU\tWindow\tIRTT\n\n")
	for _, route := range routes {
		device, text, _ := strings.Cut(route, " ")
		to := netip.MustParsePrefix(text)
		table = fmt.Appendf(table, "%s\t%08X\t00000000\t0001\t0\t0\t0\t%08X\t0\t0\t0\n", device,
			binary.NativeEndian.Uint32(to.Addr().AsSlice()), binary.NativeEndian.Uint32(net.CIDRMask(to.Bits(), 32)))
	}
	ranges, err := Read(fstest.MapFS{"net/route": {Data: table}})
	if err != nil {
		t.Fatal(err)
	}
	return ranges
}

func TestReadKeepsWhatABridgeCouldHide(t *testing.T) {
	ranges := read(t,
		"eth0 0.0.0.0/0", "tun0 128.0.0.0/1", "br0 192.168.1.0/24", "tun0 10.8.3.0/24", "tun0 10.8.0.0/16",
		"docker0 172.17.0.0/16", "br-0123456789ab 10.48.0.0/22", "docker_gwbridge 172.18.0.0/16",
		"br-lan 10.2.0.0/23", "cali1 10.9.0.7/32", "cali2 10.9.0.8/32")
	if got, want := Format(ranges), "10.2.0.0/23,10.8.0.0/16,10.9.0.0/24,192.168.1.0/24"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if again := Parse(Format(ranges)); !slices.Equal(again, ranges) {
		t.Errorf("parsed %v, want %v", again, ranges)
	}
}

func TestLargeTableIsCoveredByFewRanges(t *testing.T) {
	var routes []string
	for i := range 4096 {
		routes = append(routes, fmt.Sprintf("eth0 10.%d.%d.0/24", i/256, i%256))
	}
	if ranges := read(t, routes...); len(ranges) != 512 || ranges[511].String() != "10.15.248.0/21" {
		t.Errorf("got %d ranges, up to %s, want the 512 /21s of 10.0.0.0/12", len(ranges), ranges[len(ranges)-1])
	}
}

func TestParsePassesOverWhatIsNoRange(t *testing.T) {
	if got := Format(Parse("none,, 10.1.2.3/16,0.0.0.0/0")); got != "10.1.0.0/16" {
		t.Errorf("got %s", got)
	}
}
