package spec_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/shoal-cluster/shoal/internal/placement/spec"
)

const sentEndpoints = "NetworkingConfig.EndpointsConfig"

func networks(mode, endpoints string) string {
	return fmt.Sprintf(`"HostConfig":{"NetworkMode":%q},"NetworkingConfig":{"EndpointsConfig":{%s}}`, mode, endpoints)
}

func TestResolveNetworks(t *testing.T) {
	c := parse(t, networks("n1/a", `"n1/a":{"NetworkID":"stale","Newer":1},"bridge":{}`))
	var asked []string
	c.ResolveNetworks(func(ref string) string {
		asked = append(asked, ref)
		return strings.TrimPrefix(ref, "n1/")
	})
	expect(t, "what was looked up", asked, []string{"n1/a"})
	expect(t, "the mode", sent(c, "HostConfig.NetworkMode").Str, "a")
	expect(t, "the endpoints", sent(c, sentEndpoints).Raw, `{"a":{"Newer":1},"bridge":{}}`)
}

func TestDeferNetworks(t *testing.T) {
	for name, tc := range map[string]struct {
		mode, endpoints string
		kept, mac       string
		later           []spec.Connection
	}{
		"none": {mode: "host", kept: `{}`},
		"the mode's stays": {
			mode: "b", endpoints: `"c":null,"b":{},"a":{"Aliases":["x"]}`, kept: `{"b":{}}`,
			later: []spec.Connection{{Network: "a", Settings: `{"Aliases":["x"]}`}, {Network: "c", Settings: `{}`}},
		},
		"or else the first": {
			endpoints: `"b":{},"a":{}`, kept: `{"a":{}}`, later: []spec.Connection{{Network: "b", Settings: `{}`}},
		},
		"a MAC address is the container's": {
			mode: "bridge", endpoints: `"default":{"MacAddress":"m"}`, kept: `{"default":{"MacAddress":"m"}}`, mac: "m",
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := parse(t, networks(tc.mode, tc.endpoints))
			expect(t, "for later", c.DeferNetworks(), tc.later)
			expect(t, "kept", sent(c, sentEndpoints).Raw, tc.kept)
			expect(t, "the MAC address", sent(c, "MacAddress").Str, tc.mac)
		})
	}
}
