package shape

import "testing"

func TestConvert(t *testing.T) {
	const (
		nameless = `{"RepoTags":[],"RepoDigests":[],"Size":7`
		id       = `"Id":"0123456789abcdef"`
		report   = `{"LayersSize":9,"Images":[{"Size":7,"SharedSize":2,"Containers":0},{"Size":4,"Containers":1}],` +
			`"Containers":null,"Volumes":[{"UsageData":{"Size":-1,"RefCount":0}}],"BuildCache":[]`
		totals = `"ImageUsage":{"ActiveCount":1,"Reclaimable":5,"TotalCount":2,"TotalSize":9,` + // 7 - 2 can be freed
			`"Items":[{"Size":7,"SharedSize":2,"Containers":0},{"Size":4,"Containers":1}]},` +
			`"VolumeUsage":{"TotalCount":1,"Items":[{"UsageData":{"Size":-1,"RefCount":0}}]},"BuildCacheUsage":{}}`
	)
	for _, tc := range []struct {
		name                  string
		kind                  Kind
		from, to, given, want string
	}{
		{"no change in between", Image, "1.46", "1.49", `{ "Size": 7 }`, `{ "Size": 7 }`},
		{"no object", Image, "1.51", "1.40", `[]`, `[]`},
		{"an image in use", ImageSummary, "1.55", "1.50", `{"Containers":2,"New":1}`, `{"Containers":-1,"New":1}`},
		{"a nameless image at 1.43", ImageUsage, "1.55", "1.43", nameless + "}", nameless + `,"VirtualSize":7}`},
		{
			"a nameless image at 1.42", ImageUsage, "1.55", "1.42", nameless + "}",
			`{"RepoTags":["<none>:<none>"],"RepoDigests":["<none>@<none>"],"Size":7,"VirtualSize":7}`,
		},
		{
			"an old image's empty fields", Image, "1.41", "1.52",
			`{"Author":"","Comment":"c","VirtualSize":7,"Config":{"Tty":false,"Cmd":null,"User":"u"}}`,
			`{"Comment":"c","Config":{"User":"u"}}`,
		},
		{
			"a container from an engine without 1.51", Container, "1.52", "1.51",
			`{"NetworkSettings":{"Networks":{"bridge":{"IPAddress":"a","IPPrefixLen":16}}},` +
				`"Storage":{"RootFS":{"Snapshot":{"Name":"s"}}}}`,
			`{"NetworkSettings":{"Networks":{"bridge":{"IPAddress":"a","IPPrefixLen":16}},"EndpointID":"","Gateway":"",` +
				`"GlobalIPv6Address":"","IPAddress":"a","IPv6Gateway":"","MacAddress":"","GlobalIPv6PrefixLen":0,` +
				`"IPPrefixLen":16},"GraphDriver":{"Data":null,"Name":"s"}}`,
		},
		{
			"aliases for an old client", Container, "1.45", "1.44",
			`{` + id + `,"Config":{"Hostname":"h"},"NetworkSettings":{"Networks":{"bridge":{},"n":{"Aliases":["h"]}}}}`,
			`{` + id + `,"Config":{"Hostname":"h"},` +
				`"NetworkSettings":{"Networks":{"bridge":{},"n":{"Aliases":["h","0123456789ab"]}}}}`,
		},
		{
			"aliases from an old engine", Container, "1.41", "1.45",
			`{` + id + `,"NetworkSettings":{"Networks":{"n":{"Aliases":["a","0123456789ab"]}}}}`,
			`{` + id + `,"NetworkSettings":{"Networks":{"n":{"Aliases":["a"]}}}}`,
		},
		{
			"an old create", Create, "1.24", "1.44",
			`{"HostConfig":{"AutoRemove":true,"IpcMode":"","Mounts":[{"Type":"bind","BindOptions":{},"VolumeOptions":{}}]}}`,
			`{"HostConfig":{"Mounts":[{"Type":"bind","BindOptions":{}}],"IpcMode":"shareable"}}`,
		},
		{
			"a container's MAC address", Create, "1.43", "1.52", `{"MacAddress":"m","HostConfig":{"NetworkMode":"n"}}`,
			`{"HostConfig":{"NetworkMode":"n"},"NetworkingConfig":{"EndpointsConfig":{"n":{"MacAddress":"m"}}}}`,
		},
		{
			"an event from an engine without 1.51", Event, "1.52", "1.51",
			`{"Type":"container","Action":"die","Actor":{"ID":"c","Attributes":{"image":"i"}}}`,
			`{"Type":"container","Action":"die","Actor":{"ID":"c","Attributes":{"image":"i"}},` +
				`"status":"die","id":"c","from":"i"}`,
		},
		{
			"security options", Info, "1.55", "1.24", `{"SecurityOptions":["name=seccomp,profile=builtin"],"NRI":{}}`,
			`{"SecurityOptions":["seccomp"]}`,
		},
		{
			"disk usage", DiskUsage(false), "1.51", "1.52", report + "}",
			`{"LayersSize":9,"Images":[{"Size":7,"SharedSize":2,"Containers":0},{"Size":4,"Containers":1}],` +
				`"Volumes":[{"UsageData":{"Size":-1,"RefCount":0}}],"BuildCache":[],` +
				totals,
		},
		{"verbose disk usage", DiskUsage(true), "1.51", "1.52", report + "}", "{" + totals},
	} {
		if got := tc.kind.Convert(tc.given, tc.from, tc.to); got != tc.want {
			t.Errorf("%s: got\n%s, want\n%s", tc.name, got, tc.want)
		}
	}
}
