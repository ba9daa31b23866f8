package spec_test

import (
	"encoding/json"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/volume"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/placement/spec"
	"github.com/shoal-cluster/shoal/internal/view/present"
	"github.com/shoal-cluster/shoal/internal/wire/label"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// Each of these lists has the ways to ask for one field that Shoal may change.
var (
	configFields = [][]string{
		{`"Env":["constraint:zone==eu"]`, `"env":["A=secret","affinity:image==~x","B=","constraint:a==b","constraint:a==b"]`},
		{`"Labels":{"app":"shop"}`, `"Labels":{"com.docker.swarm.constraints":"[ \"disk==ssd\" ]","shoal.fence":"0"}`},
		{`"ExposedPorts":{"80/tcp":{},"53/udp":{}}`},
	}
	hostFields = [][]string{
		{`"PublishAllPorts":true`},
		{
			`"PortBindings":{}`, `"portbindings":{"80/tcp":[{}]}`, `"PortBindings":{"81/tcp":[]}`,
			`"PortBindings":{"80/tcp":[{"HostIp":"127.0.0.1","HostPort":"80-90"},{"HostPort":"8080"}]}`,
		},
		{`"Binds":["/a:/b","n1/v:/v:ro","w:/w"]`},
		{`"Mounts":[{"Type":"image","Source":"i"},{"type":"volume","source":"n1/v",` +
			`"VolumeOptions":{"DriverConfig":{"Options":{"o":"secret"}}}}]`},
		{`"VolumesFrom":["n1/db:ro","other"]`},
		{`"NetworkMode":"n1/back"`, `"NetworkMode":"back"`},
		{`"CpuShares":2`},
		{`"DeviceRequests":[{"Count":1,"Capabilities":[["gpu"]]}]`, `"DeviceRequests":[{"Count":-1,"Driver":"nvidia"}]`},
	}
)

func randomRequest(r *rand.Rand) []byte {
	some := func(fields [][]string) (members []string) {
		for _, ways := range fields {
			if i := r.IntN(len(ways) + 1); i < len(ways) {
				members = append(members, ways[i])
			}
		}
		return members
	}
	return request(strings.Join(append(some(configFields), `"HostConfig":{`+strings.Join(some(hostFields), ",")+`}`), ","))
}

// place makes every change that a create can make, and returns the inspect of an engine that got the result.
func place(t *testing.T, c *spec.Container, node string, cpus int) gjson.Result {
	t.Helper()
	local := func(ref string) string { return strings.TrimPrefix(ref, "n1/") }
	c.ResolveContainers(local)
	c.ResolveNetworks(local)
	c.ResolveVolumes(func(v volume.CreateOptions) string { return local(v.Name) })
	c.ResolveMountedImages(func(string) string { return "sha256:" + node })
	c.UseImageID("sha256:" + node)
	c.UseGPUs([]string{node + "-gpu"})
	if c.Host.NetworkMode == "back" {
		c.UseNetworkMode(strings.Repeat(node, 64))
	}
	return inspectOf(t, []byte(c.Body(cpus)))
}

func inspectOf(t *testing.T, body []byte) gjson.Result {
	t.Helper()
	var made container.CreateRequest
	if err := json.Unmarshal(body, &made); err != nil {
		t.Fatalf("%s: %v", body, err)
	}
	if made.Labels == nil {
		made.Labels = map[string]string{}
	}
	config, host := rawjson.Encode(made.Config), rawjson.Encode(made.HostConfig)
	return gjson.Parse(`{"Config":` + config + `,"HostConfig":` + host + `}`)
}

func shown(inspected gjson.Result) gjson.Result {
	return gjson.Parse(present.Inspect(inspected, "", present.Node{Name: "n1"}, present.Sight{}))
}

func settings(inspected gjson.Result) any {
	return gjson.Get(present.WithoutLabels(inspected, label.Added...).Raw, "[Config,HostConfig]").Value()
}

func receive(t *testing.T, body []byte, rules spec.Rules) *spec.Container {
	t.Helper()
	c, err := spec.Receive(body, rules)
	if err != nil {
		t.Fatalf("%s: %v", body, err)
	}
	return c
}

func TestAContainerShowsWhatWasAskedWhereverItIsMadeAgain(t *testing.T) {
	for seed := range uint64(200) {
		r := rand.New(rand.NewPCG(seed, 0))
		body, rules := randomRequest(r), spec.Rules{Classic: r.IntN(2) == 0}
		again := func(request []byte) *spec.Container {
			c, err := spec.Parse(request, rules)
			if err != nil {
				t.Fatalf("%s: %v", request, err)
			}
			return c
		}
		c := receive(t, body, rules)
		c.ChoosePorts(nil, func(first, _ uint16) (uint16, bool) { return max(first, 20000), true })
		task := []byte(c.Request())
		original := place(t, c, "a", 4)
		cpus := rules.CPUsInShares(c.Limits(), nil, 1024)
		for what, inspected := range map[string]gjson.Result{
			"the container":                 original,
			"its replacement":               place(t, again(task), "b", 8),
			"a container that was like it":  place(t, again(spec.FromInspect(original, cpus)), "c", 16),
			"one that was like its replica": place(t, again(spec.FromInspect(place(t, again(task), "b", 8), cpus)), "d", 2),
		} {
			expect(t, what+" of "+string(body), settings(shown(inspected)), settings(inspectOf(t, body)))
			const ports = "HostConfig.PortBindings"
			expect(t, "the ports of "+what, inspected.Get(ports).Raw, original.Get(ports).Raw)
			expect(t, "its label has a secret", strings.Contains(inspected.Get("Config.Labels").Raw, "secret"), false)
		}
		if t.Failed() {
			t.Fatalf("seed %d", seed)
		}
	}
}

func TestAnInspectThatIsPostedBackIsARequestOfItsOwn(t *testing.T) {
	original := receive(t, request(`"Env":["constraint:zone==eu","constraint:disk==ssd"],`+
		`"Labels":{"com.docker.swarm.constraints":"[\"rack==1\"]","shoal.socket":"node"}`), spec.Rules{})
	config := shown(place(t, original, "a", 4)).Get("Config").Raw
	for edited, want := range map[string][]string{
		config: {"rack==1", "zone==eu", "disk==ssd"},
		strings.Replace(config, "zone==eu", "zone==us", 1):       {"rack==1", "zone==us", "disk==ssd"},
		strings.Replace(config, `"constraint:zone==eu",`, "", 1): {"rack==1", "disk==ssd"},
		strings.Replace(config, "zone==eu", "rack==1", 1):        {"rack==1", "disk==ssd"},
	} {
		c := receive(t, []byte(edited), spec.Rules{})
		expect(t, "the constraints", c.Constraints, want)
		expect(t, "the Swarm ID is the original's", c.Labels[label.SwarmID] == original.Labels[label.SwarmID], false)
		expect(t, "the socket's mode", c.Labels[label.Socket], "node")
	}
}

func TestNoClientSetsTheLabelsThatAManagerAdds(t *testing.T) {
	const forged = `[{"at":["HostConfig","Privileged"],"asked":false,"sent":true}]`
	labels := map[string]string{}
	for _, key := range label.Added {
		labels[key] = forged
	}
	c := receive(t, request(`"Labels":`+rawjson.Strings(labels)), spec.Rules{})
	expect(t, "the labels", sent(c, "Labels.@keys").Value(), any([]any{label.SwarmID}))
	expect(t, "a value is left", slices.Contains(sent(c, "Labels.@values").Value().([]any), any(forged)), false)
}

func TestAReplacementShowsTheModeOfANetworkThatItsOriginalHadLeft(t *testing.T) {
	task := parse(t, `"HostConfig":{"NetworkMode":"front"}`).Request()
	task = spec.WithEndpoint(spec.WithEndpoint(task, "back", "{}"), "front", "")
	inspected := inspectOf(t, []byte(task))
	expect(t, "the mode that is sent", inspected.Get("HostConfig.NetworkMode").Str, "back")
	expect(t, "the mode that is shown", shown(inspected).Get("HostConfig.NetworkMode").Str, "front")
}
