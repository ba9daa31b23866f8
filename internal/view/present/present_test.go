package present

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/wire/label"
)

func TestListedPortsAreWhereTheyCanBeReached(t *testing.T) {
	const v4, v6 = "192.0.2.1", "2001:db8::1"
	// A port is written as ADDRESS,PORT,PROTOCOL.
	encode := func(ports string) string {
		var entries []string
		for port := range strings.FieldsSeq(ports) {
			parts := strings.Split(port, ",")
			entry := `{"IP":"` + parts[0] + `","PrivatePort":` + parts[1] + `,"Type":"` + parts[2] + `"}`
			entries = append(entries, strings.Replace(entry, `"IP":"",`, "", 1))
		}
		return "[" + strings.Join(entries, ",") + "]"
	}
	for _, tc := range []struct{ name, node, listed, want string }{
		{"a wildcard becomes the node", v4, "0.0.0.0,80,tcp", "192.0.2.1,80,tcp"},
		{"its twin is dropped", v4, "::,80,tcp 0.0.0.0,80,tcp", "192.0.2.1,80,tcp"},
		{"likewise on an IPv6 node", v6, "0.0.0.0,80,tcp ::,80,tcp", "2001:db8::1,80,tcp"},
		{"another port is no twin", v4, "0.0.0.0,80,tcp ::,81,tcp", "192.0.2.1,80,tcp ::,81,tcp"},
		{"another protocol is no twin", v4, "0.0.0.0,53,tcp ::,53,udp", "192.0.2.1,53,tcp ::,53,udp"},
		{"a chosen address stays", v4, "127.0.0.1,80,tcp", "127.0.0.1,80,tcp"},
		{"a port that is only exposed gains no address", v4, ",80,tcp", ",80,tcp"},
	} {
		summary := Summary(gjson.Parse(`{"Ports":`+encode(tc.listed)+`}`), nil, netip.MustParseAddr(tc.node))
		if got := gjson.Get(summary, "Ports").Raw; got != encode(tc.want) {
			t.Errorf("%s: got %s, want %s", tc.name, got, encode(tc.want))
		}
	}
}

func TestClientsSeeTheImageAndTheNetworkModeThatTheyAskedFor(t *testing.T) {
	id := strings.Repeat("a", 64)
	asked := map[string]string{label.Image: "web:v1", label.NetworkMode: "back"}
	sent := gjson.Parse(`{"Image":"sha256:` + id + `","Config":{"Image":"sha256:` + id + `"},` +
		`"HostConfig":{"NetworkMode":"` + id + `"}}`)
	for _, tc := range []struct{ document, path, want string }{
		{Summary(sent, asked, netip.Addr{}), "[Image,HostConfig.NetworkMode]", `["web:v1","back"]`},
		{Inspect(sent, asked, "", Node{}), "[Config.Image,HostConfig.NetworkMode]", `["web:v1","back"]`},
		{Inspect(sent, nil, "", Node{}), "HostConfig.NetworkMode", `"` + id + `"`},
	} {
		if got := gjson.Get(tc.document, tc.path).Raw; got != tc.want {
			t.Errorf("%s is %s, want %s", tc.path, got, tc.want)
		}
	}
}
