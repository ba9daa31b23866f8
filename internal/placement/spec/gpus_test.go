package spec_test

import (
	"strings"
	"testing"
)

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
	expect(t, "HostConfig", sent(c, "HostConfig").Raw, `{"DeviceRequests":[{"driver":"nvidia","Count":0,"Novel":1.10,"DeviceIDs":["a"]}]}`)
}

func TestGPUsAreCountedOrNamed(t *testing.T) {
	expectRefusal(t, request(`"HostConfig":{"DeviceRequests":[{"Driver":"nvidia","Count":1,"DeviceIDs":["0"]}]}`), "both Count and DeviceIDs")
}
