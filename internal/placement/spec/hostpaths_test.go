package spec_test

import "testing"

func TestOnlyReadsAndDeviceFiles(t *testing.T) {
	c := parse(t, `"HostConfig":{
		"Binds":["/read/:/a:z,ro","/write:/ro","/both:/b:ro"],
		"Mounts":[{"Type":"bind","Source":"/both","Target":"/c"},{"Type":"bind","Source":"/mounted","Target":"/d","ReadOnly":true}],
		"Devices":[{"PathOnHost":"/dev/ttyS0"},{"PathOnHost":"vendor.com/card=one"}]}`)
	for path, want := range map[string]bool{"/read": true, "/mounted": true, "/write": false, "/both": false, "/unused": false} {
		expect(t, "only reading "+path, c.OnlyReads(path), want)
	}
	expect(t, "the devices", c.DeviceFiles(), []string{"/dev/ttyS0"})
}
