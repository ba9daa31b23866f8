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

func TestClientsSeeTheImageThatTheyAskedFor(t *testing.T) {
	sent := gjson.Parse(`{"Image":"sha256:1","Config":{"Image":"sha256:1","Labels":{"shoal.image":"web:v1"}}}`)
	listed := Summary(sent, map[string]string{label.Image: "web:v1"}, netip.Addr{})
	expectJSON(t, listed, "[Image,Labels]", `["web:v1",{}]`)
	inspected := Inspect(sent, "", Node{Name: "n1"}, Sight{})
	expectJSON(t, inspected, "Config", `{"Image":"web:v1","Labels":{"shoal.node":"n1"}}`)
}

func TestAMountedImageHasTheNameThatWasAskedFor(t *testing.T) {
	changes := Compare(gjson.Parse(`"data:v1"`), gjson.Parse(`"sha256:1"`), "HostConfig", "Mounts", "0", "Source")
	sent := gjson.Parse(`{"Mounts":[{"Type":"volume","Name":"v"},{"Type":"image","Name":"sha256:1"}]}`)
	listed := Summary(sent, map[string]string{label.Asked: changes.String()}, netip.Addr{})
	expectJSON(t, listed, "Mounts.#.Name", `["v","data:v1"]`)
}

func TestLabelsThatShoalKeepsForItselfAreHidden(t *testing.T) {
	labels := map[string]string{
		"empty": "", label.Group: "", label.Spread: "zone", label.SwarmID: "1", label.Client: "remote", label.CPUs: "2",
		label.Asked: "[]",
	}
	expectJSON(t, Summary(gjson.Parse(`{}`), labels, netip.Addr{}), "Labels",
		`{"com.docker.swarm.id":"1","empty":"","shoal.spread":"zone"}`)
}

func TestAStoppedContainerHasTheBridgesIDEvenIfItsEngineHasForgottenIt(t *testing.T) {
	id, other := strings.Repeat("a", 64), strings.Repeat("b", 64)
	sent := gjson.Parse(`{"NetworkSettings":{"Networks":{"bridge":{"NetworkID":"` + id + `"},` +
		`"back":{"NetworkID":"` + other + `"},"none":{"NetworkID":""}}}}`)
	for _, document := range []string{Summary(sent, nil, netip.Addr{}), Inspect(sent, "", Node{}, Sight{})} {
		expectJSON(t, document, "NetworkSettings.Networks.@values.#.NetworkID",
			`["`+PredefinedID("bridge")+`","`+other+`",""]`)
	}
}

func expectJSON(t *testing.T, document, path, want string) {
	t.Helper()
	if got := gjson.Get(document, path).Raw; got != want || !gjson.Valid(document) {
		t.Errorf("%s is %s, want %s, in %s", path, got, want, document)
	}
}
