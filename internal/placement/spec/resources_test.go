package spec_test

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/placement/spec"
	"github.com/shoal-cluster/shoal/internal/wire/label"
)

func TestReservation(t *testing.T) {
	for _, tc := range []struct {
		name, host       string
		nanoCPUs, memory int64
	}{
		{"nothing", ``, 0, 0},
		{"the memory limit", `"Memory":1000`, 0, 1000},
		{"the soft limit before the hard one", `"Memory":1000,"MemoryReservation":400`, 0, 400},
		{"unlimited is nothing", `"Memory":-1,"MemoryReservation":-1,"CpuQuota":-1`, 0, 0},
		{"--cpus", `"NanoCpus":1500000000`, 1.5e9, 0},
		{"a quota of the default period", `"CpuQuota":50000`, 0.5e9, 0},               // 50,000 / 100,000
		{"a quota of its own period", `"CpuQuota":50000,"CpuPeriod":20000`, 2.5e9, 0}, // 50,000 / 20,000
		{"a quota is rounded", `"CpuQuota":20000,"CpuPeriod":30000`, 666_666_667, 0},  // 2/3
		{"a period alone", `"CpuPeriod":20000`, 0, 0},
		{"shares are a weight", `"CpuShares":5`, 0, 0},
		{"--cpus before shares", `"CpuShares":4,"NanoCpus":500000000`, 0.5e9, 0},
		{"a quota before shares", `"CpuShares":4,"CpuQuota":25000`, 0.25e9, 0}, // 25,000 / 100,000
	} {
		t.Run(tc.name, func(t *testing.T) {
			c, want := parse(t, `"HostConfig":{`+tc.host+`}`), spec.Reservation{NanoCPUs: tc.nanoCPUs, Memory: tc.memory}
			expect(t, "the request's reservation", c.Reservation(), want)

			// A restarted manager has only what the engine was sent to go by.
			limits := c.Limits()
			limits.CPUShares = sent(c, "HostConfig.CpuShares").Int()
			expect(t, "the container's reservation", (spec.Rules{}).Reserved(limits, c.Labels, 4), want)
		})
	}
}

func TestHugeLimitsDoNotWrap(t *testing.T) {
	c := parse(t, `"HostConfig":{"Memory":9223372036854775807,"CpuQuota":9223372036854775807}`)
	expect(t, "the request's reservation", c.Reservation(),
		spec.Reservation{NanoCPUs: math.MaxInt32 * 1e9, Memory: math.MaxInt64})

	const containersOfANode = 10_000
	held := spec.Rules{}.Reserved(c.Limits(), nil, 4)
	for resource, amount := range map[string]int64{"CPU": held.NanoCPUs, "memory": held.Memory} {
		if amount < 100<<40 || amount > math.MaxInt64/containersOfANode {
			t.Errorf("a container holds %d of %s: want enough to fill any node, and a sum that cannot wrap", amount, resource)
		}
	}
}

func TestSharesThatMeanCPUsBecomeThatPartOfEachEngine(t *testing.T) {
	c := parse(t, `"Labels":{"shoal.cpus":"2"},"hostconfig":{"cpushares":2,"Novel":1.10}`)
	for engineCPUs, shares := range map[int]int{
		2:  1024, // 2 * 1024 / 2
		3:  683,  // 2 * 1024 / 3 = 682.7, rounded up
		64: 32,   // 2 * 1024 / 64
		0:  2048, // an engine that does not say has one
	} {
		expect(t, fmt.Sprint("HostConfig for CPUs: ", engineCPUs),
			gjson.Get(c.Body(engineCPUs), "HostConfig").Raw, fmt.Sprintf(`{"CpuShares":%d,"Novel":1.10}`, shares))
	}
}

func TestCPULabelCountsOnlyWhileTheSharesAgreeWithIt(t *testing.T) {
	for _, tc := range []struct {
		name, label  string
		shares, want int64
	}{
		{"as created", "2", 512, 2e9}, // 2 * 1024 / 4
		{"after an update of the shares", "2", 100, 0},
		{"inherited from a committed image", "2", 0, 0},
		{"a container made directly on the engine", "", 2, 0},
		{"not a number", "two", 512, 0},
		{"negative", "-2", -511, 0},
	} {
		got := (spec.Rules{}).Reserved(engine.Limits{CPUShares: tc.shares}, map[string]string{label.CPUs: tc.label}, 4)
		expect(t, tc.name, got.NanoCPUs, tc.want)
	}
}

func TestUpdateChangesOnlyWhatItNames(t *testing.T) {
	limits := engine.Limits{Memory: 1, MemoryReservation: 2, NanoCPUs: 3, CPUQuota: 4, CPUPeriod: 5, CPUShares: 6}
	whole := engine.Limits{Memory: 10, MemoryReservation: 20, NanoCPUs: 30, CPUQuota: -1, CPUPeriod: 50, CPUShares: 60}
	expect(t, "after an empty update", spec.Updated(limits, engine.Limits{}), limits)
	expect(t, "after a whole one", spec.Updated(limits, whole), whole)
}

func TestUseGPUs(t *testing.T) {
	const nvidia = `{"Driver":"nvidia",`
	for _, tc := range []struct{ name, requests, granted, want string }{
		{"a count", `{"Count":2,"Capabilities":[["gpu"]]}`, "a b", `[[0,["a","b"]]]`},
		{"all", nvidia + `"Count":-1}`, "a b c", `[[0,["a","b","c"]]]`},
		{"two counts", nvidia + `"Count":1},` + nvidia + `"Count":2}`, "a b c", `[[0,["a"]],[0,["b","c"]]]`},
		{"a count and a name", nvidia + `"Count":1},` + nvidia + `"DeviceIDs":["3"]}`, "GPU-3 a", `[[0,["a"]],[["3"]]]`},
		{"a count and all", nvidia + `"Count":1},` + nvidia + `"Count":-1}`, "a b", `[[0,["a","b"]],[0,["a","b"]]]`},
		{"another kind of device", `{"Driver":"fpga","Count":4},` + nvidia + `"Count":1}`, "a", `[[4],[0,["a"]]]`},
		{"nothing granted", nvidia + `"Count":1}`, "", `[[1]]`},
	} {
		c := parse(t, `"HostConfig":{"DeviceRequests":[`+tc.requests+`]}`)
		c.UseGPUs(strings.Fields(tc.granted))
		expect(t, tc.name, sent(c, "HostConfig.DeviceRequests.#.[Count,DeviceIDs]").Raw, tc.want)
	}
}

func TestUseGPUsReadsKeysAsAnEngineDoes(t *testing.T) {
	c := parse(t, `"hostconfig":{"DeviceRequests":[{},{}],"devicerequests":[{"driver":"nvidia","count":1,"Novel":1.10}]}`)
	c.UseGPUs([]string{"a"})
	expect(t, "HostConfig", sent(c, "HostConfig").Raw,
		`{"DeviceRequests":[{"driver":"nvidia","Count":0,"Novel":1.10,"DeviceIDs":["a"]}]}`)
}

func TestGPUsAreCountedOrNamed(t *testing.T) {
	expectRefusal(t, request(`"HostConfig":{"DeviceRequests":[{"Driver":"nvidia","Count":1,"DeviceIDs":["0"]}]}`),
		"both Count and DeviceIDs")
}
