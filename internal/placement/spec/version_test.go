package spec_test

import "testing"

func TestNewestFeature(t *testing.T) {
	host := func(members string) string { return `"HostConfig":{` + members + `}` }
	mount := func(members string) string { return host(`"Mounts":[{},{` + members + `}]`) }
	endpoints := func(members string) string { return `"NetworkingConfig":{"EndpointsConfig":{` + members + `}}` }
	for _, tc := range []struct{ name, since, members string }{
		{"", "", ``},
		// Clients send these empty whether or not they are used.
		{"", "", host(`"CgroupnsMode":"","Annotations":{},` +
			`"Mounts":[{"BindOptions":{},"VolumeOptions":{},"TmpfsOptions":{}}]`)},
		{"", "", `"Healthcheck":{"StartInterval":0},` + endpoints(`"a":{"MacAddress":"","GwPriority":0}`)},
		{"", "", endpoints(`"a":null`)},
		{"", "", endpoints(`"a":{"MacAddress":"02:00:00:00:00:01"},"b":{}`)}, // an old engine is told in its own way
		{"", "", host(`"DeviceRequests":[{"Driver":"nvidia"}]`)},

		{"--cgroupns", "1.41", host(`"CgroupnsMode":"private"`)},
		{"a bind mount that creates its source", "1.42", mount(`"BindOptions":{"CreateMountpoint":true}`)},
		{"--annotation", "1.43", host(`"Annotations":{"a":"b"}`)},
		{"--health-start-interval", "1.44", `"Healthcheck":{"StartInterval":1000000000}`},
		{"CDI devices", "1.44", host(`"DeviceRequests":[{"Driver":"cdi"}]`)},
		{"a MAC address on a further network", "1.44", endpoints(`"a":{},"b":{"MacAddress":"02:00:00:00:00:01"}`)},
		{"bind-recursive=readonly", "1.44", mount(`"BindOptions":{"ReadOnlyForceRecursive":true}`)},
		{"volume-subpath", "1.45", mount(`"VolumeOptions":{"Subpath":"a"}`)},
		{"tmpfs options", "1.46", mount(`"TmpfsOptions":{"Options":[["exec"]]}`)},
		{"a network's sysctls", "1.46", endpoints(`"a":{"DriverOpts":{"com.docker.network.endpoint.sysctls":"a=1"}}`)},
		{"a network's interface name", "1.48", endpoints(`"a":{"DriverOpts":{"com.docker.network.endpoint.ifname":"lan0"}}`)},
		{"gw-priority", "1.48", endpoints(`"a":{"GwPriority":-1}`)},
		{"an image mount", "1.48", mount(`"Type":"image"`)},

		// The newest wins wherever it stands.
		{"volume-subpath", "1.45", host(`"CgroupnsMode":"host",` +
			`"Mounts":[{"VolumeOptions":{"Subpath":"a"}},{"BindOptions":{"CreateMountpoint":true}}]`)},
	} {
		if got := parse(t, tc.members).NewestFeature(); got.Name != tc.name || got.Since != tc.since {
			t.Errorf("{%s} needs %+v, want %q since %q", tc.members, got, tc.name, tc.since)
		}
	}
}
