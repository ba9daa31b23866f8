package engine

import (
	"strconv"
	"strings"
	"testing"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/system"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

func TestMergeTraits(t *testing.T) {
	for _, tc := range []struct{ name, one, other, want string }{
		{
			"agreement, in fields of any age", `{"Driver":"a","New":{"x":1}}`, `{"Driver":"a","New":{"x":1}}`,
			`{"Driver":"a","New":{"x":1},"Warnings":null}`,
		},
		{"disagreement", `{"Driver":"a","Debug":true,"New":1}`, `{"Driver":"b","Debug":false}`, `{"Warnings":null}`},
		{
			"what is about one engine", `{"ID":"a","NFd":1,"ExperimentalBuild":true}`,
			`{"ID":"a","NFd":1,"ExperimentalBuild":true}`, `{"Warnings":null}`,
		},
		{
			"capabilities", `{"SwapLimit":false,"PidsLimit":false}`, `{"SwapLimit":true,"PidsLimit":false}`,
			`{"SwapLimit":true,"PidsLimit":false,"Warnings":null}`,
		},
		{
			"runtimes and plugins",
			`{"Runtimes":{"runc":{"path":"a"}},"Plugins":{"Log":["a"],"Volume":null}}`,
			`{"Runtimes":{"runc":{"path":"b"},"gpu":{"path":"c"}},"Plugins":{"Log":["b","a"],"Volume":["v"]}}`,
			`{"Runtimes":{"runc":{},"gpu":{"path":"c"}},"Plugins":{"Log":["a","b"],"Volume":["v"]},"Warnings":null}`,
		},
		{
			"one rootless node", `{"SecurityOptions":["name=seccomp","name=rootless"]}`, `{"SecurityOptions":["name=seccomp"]}`,
			`{"SecurityOptions":["name=seccomp"],"Warnings":null}`,
		},
		{
			"control characters", `{"Runtimes":{"a\u001b":{"status":{"f":"{\n}"}}}}`, `{"Plugins":{"Log":["b\nc"]}}`,
			`{"Runtimes":{"a ":{"status":{"f":"{\n}"}}},"Warnings":null,"Plugins":{"Log":["b c"]}}`,
		},
		{
			"a node that repeats itself", `{"Labels":["a"],"RegistryConfig":{"a":1}}`,
			`{"Labels":["b","a","b"],"RegistryConfig":{"Mirrors":["m"],"Mirrors":["m"]},"Driver":"d","Driver":"d"}`,
			`{"Labels":["a"],"RegistryConfig":{},"Warnings":null}`,
		},
		{
			"names that differ in case", `{"Runtimes":{"runc":{}}}`, `{"Runtimes":{"RUNC":{}}}`,
			`{"Runtimes":{"runc":{},"RUNC":{}},"Warnings":null}`,
		},
		{
			"warnings", `{"Warnings":["a","b","API is accessible on x"]}`, `{"Warnings":["b","API is accessible on x"]}`,
			`{"Warnings":["b"]}`,
		},
	} {
		merged := MergeTraits([]Traits{traitsOf(gjson.Parse(tc.one)), traitsOf(gjson.Parse(tc.other))})
		equal(t, tc.name, merged.String(), tc.want)
	}
}

func TestOversizedInfoHasNoTraits(t *testing.T) {
	info := `{"Runtimes":{"` + strings.Repeat("x", maxTraitsSize) + `":{}}}`
	equal(t, "the number of traits", len(traitsOf(gjson.Parse(info))), 0)
}

func BenchmarkMergeTraitsOf3000Nodes(b *testing.B) {
	runc := system.RuntimeWithStatus{Status: map[string]string{"features": strings.Repeat("x", 10<<10)}}
	engines := make([]Traits, 3000)
	for i := range engines {
		info := system.Info{Labels: []string{"zone=a", "host=" + strconv.Itoa(i)}}
		info.Runtimes = map[string]system.RuntimeWithStatus{"runc": runc}
		engines[i] = traitsOf(gjson.Parse(rawjson.Encode(info)))
	}
	for b.Loop() {
		MergeTraits(engines)
	}
}

func TestLimitThatOneNodeOffersLeadsToThatNode(t *testing.T) {
	able := &Info{Features: featuresOf(&system.Info{
		SwapLimit: true, CPUCfsPeriod: true, CPUShares: true, OomKillDisable: true,
	})}
	needs := CapabilitiesFor(&container.HostConfig{Resources: container.Resources{
		MemorySwap: 1, CPUPeriod: 1, CPUShares: 1, OomKillDisable: new(true),
	}})
	equal(t, "the number of needs", len(needs), 4)
	for _, need := range needs {
		equal(t, need.Name, []bool{need.Has(able), need.Has(&Info{})}, []bool{true, false})
	}
}
