package spec_test

import (
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/placement/spec"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

var anonymousVolume = strings.Repeat("a", 64)

// copyOf returns the copy of a container on node-1 whose inspect has these members, and whose short ID is 0123456789ab.
func copyOf(members string) spec.Copy {
	return spec.CopyOf(gjson.Parse(`{"Id":"0123456789abcdef",`+members+"}"), 0, "node-1")
}

func TestCopyAsksForWhatTheOriginalHas(t *testing.T) {
	const (
		onBack  = `"HostConfig":{"NetworkMode":"back"},"NetworkSettings":{"Networks":{"back":`
		ofBack  = "NetworkingConfig.EndpointsConfig.back."
		hasRun  = `"State":{"Status":"exited"},`
		created = `"State":{"Status":"created"},`
	)
	for _, test := range []struct{ inspected, path, want string }{
		{`"Config":{"Entrypoint":null}`, "Entrypoint", `[""]`},
		{`"Config":{"Entrypoint":["sh"]}`, "Entrypoint", `["sh"]`},
		{`"Config":{"Newer":1},"HostConfig":{"Newer":2}`, "[Newer,HostConfig.Newer]", `[1,2]`},
		{`"Config":{"Hostname":"node-1"},"HostConfig":{"NetworkMode":"host"}`, "Hostname", ``},
		{`"Config":{"Hostname":"own"},"HostConfig":{"NetworkMode":"host"}`, "Hostname", `"own"`},
		{`"HostConfig":{"Links":["/db:/web/alias"]}`, "HostConfig.Links", `["db:alias"]`},
		{`"HostConfig":{"NetworkMode":"container:x"}`, "NetworkingConfig", ``},
		{onBack + `{"Aliases":["a"]}}}`, ofBack + "Aliases", `["a","0123456789ab"]`},
		{onBack + `{"Aliases":["0123456789ab","a"]}}}`, ofBack + "Aliases", `["a","0123456789ab"]`},
		{`"NetworkSettings":{"Networks":{"bridge":{}}}`, "NetworkingConfig.EndpointsConfig.bridge.Aliases", `null`},
		{
			onBack + `{"IPAMConfig":{"IPv4Address":"10.0.0.7"},"IPAddress":"10.0.0.7"}}}`,
			ofBack + "[IPAMConfig.IPv4Address,IPAddress]", `["10.0.0.7"]`,
		},
		{created + onBack + `{"MacAddress":"asked"}}}`, ofBack + "MacAddress", `"asked"`},
		{hasRun + onBack + `{"MacAddress":"got"}}}`, ofBack + "MacAddress", ``},
		{hasRun + `"Config":{"MacAddress":"asked"},` + onBack + `{}}}`, ofBack + "MacAddress", `"asked"`},
	} {
		expect(t, test.path+" for "+test.inspected, gjson.GetBytes(copyOf(test.inspected).Request, test.path).Raw, test.want)
	}
}

func TestCopyIsOnJustTheNetworksOfItsOriginal(t *testing.T) {
	for _, test := range []struct{ mode, networks, sent, shown, leave string }{
		{"default", `{"bridge":{}}`, "default", `"default"`, ""},
		{"bridge", `{}`, "bridge", ``, "bridge"},
		{"left", `{"back":{}}`, "back", `"left"`, ""},
		{"left", `{}`, "bridge", `"left"`, "bridge"},
	} {
		c := copyOf(`"HostConfig":{"NetworkMode":"` + test.mode + `"},"NetworkSettings":{"Networks":` + test.networks + "}")
		expect(t, "the mode sent, the mode shown and the network to leave for "+test.mode+test.networks,
			[]string{gjson.GetBytes(c.Request, "HostConfig.NetworkMode").Str, string(c.Host["NetworkMode"]), c.Leave},
			[]string{test.sent, test.shown, test.leave})
	}
}

func TestCopyNamesEveryMount(t *testing.T) {
	c := copyOf(`"HostConfig":{"Binds":["named:/named/"],"VolumesFrom":["gone"],
		"Mounts":[{"Type":"volume","Target":"/anonymous"},{"Type":"tmpfs","Target":"/t"}]},"Mounts":[
		{"Type":"volume","Name":"named","Destination":"/named","RW":true},
		{"Type":"tmpfs","Destination":"/t","RW":true},
		{"Type":"volume","Name":"` + anonymousVolume + `","Destination":"/anonymous","RW":true},
		{"Type":"bind","Source":"/srv","Destination":"/borrowed","Mode":"ro","Propagation":"rslave"}]`)
	host := gjson.GetBytes(c.Request, "HostConfig")
	expect(t, "binds and volumes-from", host.Get("[Binds,VolumesFrom]").Raw, `[["named:/named/"],null]`)
	expect(t, "mounts", host.Get("Mounts.#.[Source,Target,ReadOnly,VolumeOptions.NoCopy,BindOptions.Propagation]").Raw,
		`[["/t"],["`+anonymousVolume+`","/anonymous",true],["/srv","/borrowed",true,"rslave"]]`)
	expect(t, "anonymous volumes", c.Anonymous, []string{anonymousVolume})
	expect(t, "modes", c.Modes, map[string]string{"/anonymous": "", "/borrowed": "ro"})
	expect(t, "what is shown", gjson.Get(rawjson.Encode(c.Host), "[VolumesFrom,Mounts.#]").Raw, `[["gone"],2]`)
}

func TestPowersAreAlikeForARequestAndItsInspect(t *testing.T) {
	seen := map[string]string{}
	for _, test := range []struct{ asked, inspected string }{
		{`"CapDrop":["chown"]`, `"CapDrop":["CAP_CHOWN"],"IpcMode":"private","MaskedPaths":["/proc/kcore"]`},
		{`"CapAdd":["sys_time","net_admin"]`, `"CapAdd":["CAP_NET_ADMIN","CAP_SYS_TIME"]`},
		{`"CapAdd":["all"]`, `"CapAdd":["ALL"]`},
		{`"Privileged":true`, `"Privileged":true,"SecurityOpt":["label=disable"],"MaskedPaths":[]`},
		{`"PidMode":"host"`, `"PidMode":"host","SecurityOpt":["label=disable"]`},
		{`"NetworkMode":"host"`, `"NetworkMode":"host"`},
		{`"MaskedPaths":[],"ReadonlyPaths":[]`, `"MaskedPaths":[],"ReadonlyPaths":[]`},
		{`"SecurityOpt":["seccomp=unconfined"]`, `"SecurityOpt":["seccomp=unconfined"]`},
		{`"Binds":["/srv:/a"]`, `"Binds":["/srv:/a"]`},
		{`"Binds":["/srv:/a:ro"]`, `"Mounts":[{"Type":"bind","Source":"/srv","Target":"/a","ReadOnly":true}]`},
		{`"Devices":[{"PathOnHost":"/dev/fuse"}]`, `"Devices":[{"PathOnHost":"/dev/fuse","CgroupPermissions":"rwm"}]`},
	} {
		powers := parse(t, `"HostConfig":{`+test.asked+"}").Powers()
		request := copyOf(`"Config":{"Image":"busybox"},"HostConfig":{` + test.inspected + "}").Request
		copied, err := spec.Parse(request, spec.Rules{})
		if err != nil {
			t.Fatal(err)
		}
		expect(t, "the powers of a copy with "+test.asked, copied.Powers(), powers)
		expect(t, "another request with the powers of "+test.asked, seen[powers], "")
		seen[powers] = test.asked
	}
	expect(t, "the request without powers", seen[""], `"CapDrop":["chown"]`)
}

func TestACopyLeavesOutANamelessMountThatTheOriginalDoesNotHave(t *testing.T) {
	const device = `{"Type":"volume","Target":"/h","VolumeOptions":{"DriverConfig":{"Options":{"device":"/"}}}}`
	request := copyOf(`"Config":{"Image":"busybox"},"HostConfig":{"Mounts":[` + device + "]}").Request
	expect(t, "mounts", gjson.GetBytes(request, "HostConfig.Mounts.#").Int(), 0)
}
