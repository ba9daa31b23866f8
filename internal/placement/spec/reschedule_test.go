package spec_test

import (
	"testing"

	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/placement/spec"
)

const reschedulable = `"Env":["reschedule:on-node-failure"]`

func TestFenceHasOneSpellingAndNoRestartPolicy(t *testing.T) {
	fenced := parse(t, reschedulable+`,"Labels":{"shoal.fence":"1"},"HostConfig":{"RestartPolicy":{"Name":"no"}}`)
	expect(t, "the label", sentLabel(fenced, "shoal.fence").Str, "true")
	expect(t, "fenced", parse(t, `"Labels":{"shoal.fence":"false"}`).Fenced(), false)
	expectRefusal(t, request(reschedulable+`,"Labels":{"shoal.fence":"true"},`+
		`"HostConfig":{"RestartPolicy":{"Name":"always"}}`),
		"conflicting options: --restart and label shoal.fence")
}

func TestWithUpdate(t *testing.T) {
	const before = `{"Memory":1,"PidsLimit":9,"RestartPolicy":{"Name":"always"},"New":true}`
	for update, want := range map[string]string{
		`{"Memory":0,"CpusetCpus":"","PidsLimit":null,"RestartPolicy":{"Name":"","MaximumRetryCount":0}}`: before,
		`{"Binds":["/:/host"],"Devices":[{"PathOnHost":"/dev/fuse"}]}`:                                    before,
		`{"memory":2,"CpusetCpus":"0"}`: `{"memory":2,"PidsLimit":9,"RestartPolicy":{"Name":"always"},` +
			`"New":true,"CpusetCpus":"0"}`,
		`{"PidsLimit":0,"RestartPolicy":{"Name":"no"}}`: `{"Memory":1,"PidsLimit":0,"RestartPolicy":{"Name":"no"},` +
			`"New":true}`,
	} {
		expect(t, update, spec.WithUpdate(`{"Image":"a","HostConfig":`+before+`}`, []byte(update)),
			`{"Image":"a","HostConfig":`+want+`}`)
	}
}

func TestWithEndpoint(t *testing.T) {
	const alias = `{"Aliases":["db"]}`
	for name, tc := range map[string]struct{ mode, endpoints, network, settings, want string }{
		"join beside the implied bridge": {"", ``, "a", alias, `["bridge",{"bridge":{},"a":` + alias + `}]`},
		"join beside the default": {
			"default", `"default":{"MacAddress":"m"}`, "a", `{}`,
			`["bridge",{"bridge":{"MacAddress":"m"},"a":{}}]`,
		},
		"join from none":      {"none", `"none":{}`, "a", `{}`, `["a",{"a":{}}]`},
		"join afresh":         {"a", `"a":{}`, "a", alias, `["a",{"a":` + alias + `}]`},
		"leave a further one": {"a", `"a":{},"b":{}`, "b", ``, `["a",{"a":{}}]`},
		"leave the first":     {"a", `"a":{},"b":{}`, "a", ``, `["b",{"b":{}}]`},
		"leave the last":      {"a", `"a":{}`, "a", ``, `["none",{}]`},
		"leave the default":   {"default", `"default":{}`, "bridge", ``, `["none",{}]`},
	} {
		before := `{"HostConfig":{"NetworkMode":"` + tc.mode + `"},` +
			`"NetworkingConfig":{"EndpointsConfig":{` + tc.endpoints + `}}}`
		after := spec.WithEndpoint(before, tc.network, tc.settings)
		expect(t, name, gjson.Get(after, "[HostConfig.NetworkMode,NetworkingConfig.EndpointsConfig]").Raw, tc.want)
	}
}

func TestFromInspect(t *testing.T) {
	for _, tc := range []struct{ inspected, path, want string }{
		{`"Config":{"Hostname":"db0123456789"}`, "Hostname", ``},
		{`"Config":{"Hostname":"db"}`, "Hostname", `"db"`},
		{`"Config":{"Hostname":"n1"},"HostConfig":{"NetworkMode":"host"}`, "Hostname", ``},
		{
			`"Config":{"Hostname":"x","ExposedPorts":{"80/tcp":{}}},"HostConfig":{"NetworkMode":"container:x"}`,
			"[Hostname,ExposedPorts]", `[]`,
		},
		{`"Config":{"Image":"sha256:1","Labels":{"shoal.image":"app:1"}}`, "Image", `"app:1"`},
		{`"Config":{},"HostConfig":{"CpuShares":512}`, "HostConfig.CpuShares", `2`},
		{`"Config":{"New":1},"HostConfig":{"Newer":2}`, "[New,HostConfig.Newer]", `[1,2]`},
		{`"HostConfig":{"Links":["/base:/web/store"]}`, "HostConfig.Links", `["base:store"]`},
		{
			`"HostConfig":{"NetworkMode":"a"},"NetworkSettings":{"Networks":{"a":{"Aliases":["db0123456789","db"],` +
				`"IPAddress":"10.0.0.2","NetworkID":"1"}}}`,
			"NetworkingConfig.EndpointsConfig", `{"a":{"Aliases":["db"]}}`,
		},
	} {
		body := spec.FromInspect(gjson.Parse(`{"Id":"db0123456789abcdef",`+tc.inspected+`}`), 2)
		expect(t, tc.path+" from "+tc.inspected, gjson.GetBytes(body, tc.path).Raw, tc.want)
	}
}

func TestAnyPolicyGivesWayToAdoption(t *testing.T) {
	adopted, err := spec.Parse(spec.Reschedulable([]byte(parse(t, `"Env":["reschedule:off"]`).Request())), spec.Rules{})
	expect(t, "the error", err, nil)
	expect(t, "reschedulable", adopted.Reschedulable(), true)
}
