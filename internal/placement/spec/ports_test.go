package spec_test

import (
	"cmp"
	"testing"

	"github.com/docker/go-connections/nat"
)

func TestChoosePorts(t *testing.T) {
	image := nat.PortSet{"443/tcp": {}, "53/udp": {}}
	for _, test := range []struct {
		name, host string
		want       nat.PortMap // nil if the request is to stay as it is
		chosen     []uint16
	}{
		{"any", `"PortBindings":{"80/tcp":[{}]}`, nat.PortMap{"80/tcp": {{HostPort: "100"}}}, []uint16{100}},
		{"zero", `"PortBindings":{"80/tcp":[{"HostPort":"0"}]}`, nat.PortMap{"80/tcp": {{HostPort: "100"}}}, []uint16{100}},
		{"empty list", `"PortBindings":{"80/tcp":[]}`, nat.PortMap{"80/tcp": {{HostPort: "100"}}}, []uint16{100}},
		{
			"range", `"PortBindings":{"80/tcp":[{"HostPort":"8000-8009"}]}`,
			nat.PortMap{"80/tcp": {{HostPort: "8000"}}},
			[]uint16{8000},
		},
		{
			"addresses that overlap", `"PortBindings":{"80/tcp":[{},{"HostIp":"127.0.0.1"}]}`,
			nat.PortMap{"80/tcp": {{HostPort: "100"}, {HostIP: "127.0.0.1", HostPort: "101"}}},
			[]uint16{100, 101},
		},
		{
			"all", `"PublishAllPorts":true,"PortBindings":{"22/tcp":[{"HostPort":"2222"}]}`,
			nat.PortMap{
				"22/tcp": {{HostPort: "2222"}}, "443/tcp": {{HostPort: "100"}}, "53/udp": {{}},
				"80/tcp": {{HostPort: "101"}},
			},
			[]uint16{100, 101},
		},
		{name: "fixed", host: `"PortBindings":{"80/tcp":[{"HostPort":"8080"}]}`},
		{name: "UDP", host: `"PortBindings":{"53/udp":[{}]}`},
		{name: "a full range", host: `"PortBindings":{"80/tcp":[{"HostPort":"9000-9001"}]}`},
		{name: "the host's network", host: `"NetworkMode":"host","PublishAllPorts":true`},
		{name: "no network", host: `"NetworkMode":"none","PublishAllPorts":true`},
		{name: "only exposed"},
	} {
		t.Run(test.name, func(t *testing.T) {
			c := parse(t, `"ExposedPorts":{"80/tcp":{},"22/tcp":{}},"HostConfig":{`+test.host+`}`)
			before, next := c.Body(4), uint16(99)
			chosen := c.ChoosePorts(image, func(first, _ uint16) (uint16, bool) {
				next++
				return cmp.Or(first, next), first != 9000
			})
			expect(t, "chosen", chosen, test.chosen)
			if test.want == nil {
				expect(t, "the request", c.Body(4), before)
				return
			}
			expect(t, "what the scheduler sees", c.Host.PortBindings, test.want)
			expect(t, "what the engine gets", parse(t, `"HostConfig":`+sent(c, "HostConfig").Raw).Host.PortBindings, test.want)
		})
	}
}
