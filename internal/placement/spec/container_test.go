package spec_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/containerd/errdefs"
	"github.com/google/go-cmp/cmp"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/placement/spec"
	"github.com/shoal-cluster/shoal/internal/wire/label"
)

// request returns a create body with an image and the given further members.
func request(members string) []byte {
	return []byte(strings.TrimSuffix(`{"Image":"busybox",`+members, ",") + "}")
}

func parse(t *testing.T, members string) *spec.Container {
	t.Helper()
	c, err := spec.Parse(request(members), spec.Rules{})
	if err != nil {
		t.Fatalf("Parse(%s): %v", request(members), err)
	}
	return c
}

// sent returns a part of what an engine with 4 CPUs would get.
func sent(c *spec.Container, path string) gjson.Result { return gjson.Get(c.Body(4), path) }

func sentLabel(c *spec.Container, key string) gjson.Result { return sent(c, "Labels").Map()[key] }

func expect[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func expectRefusal(t *testing.T, body []byte, complaint string) {
	t.Helper()
	_, err := spec.Parse(body, spec.Rules{})
	if !errdefs.IsInvalidArgument(err) || !strings.Contains(err.Error(), complaint) {
		t.Errorf("Parse(%s): got %v, want a bad request that says %q", body, err, complaint)
	}
}

func TestOnlyShoalsOwnKeysChange(t *testing.T) {
	const members = `"Novel":{"n":9007199254740993,"f":1.10},"env":["A=<b>"],"Cmd":"sh","Entrypoint":[],` +
		`"HostConfig":{"Novel":null,"CpuShares":512},"StopTimeout":null`
	c := parse(t, members)
	want := request(members + `,"Labels":{"com.docker.swarm.id":"` + c.Labels[label.SwarmID] + `"}`)
	expect(t, "the body", c.Body(4), string(want))
}

func TestMalformedRequestIsRefusedInAnEnginesWords(t *testing.T) {
	for body, complaint := range map[string]string{
		``:                            "invalid JSON",
		`[]`:                          "invalid JSON",
		`{"Image":"busybox"} {}`:      "invalid JSON",
		`{"Image":"busybox","Env":1}`: "invalid JSON",
		`null`:                        "config cannot be empty",
		`{"HostConfig":{}}`:           "config cannot be empty",
		`{"Cmd":["sh"]}`:              "no image specified",
	} {
		expectRefusal(t, []byte(body), complaint)
	}
}

func TestSwarmIDIsNewUnlessItIsGiven(t *testing.T) {
	first, second := sentLabel(parse(t, `"Labels":null`), label.SwarmID).Str, sentLabel(parse(t, ``), label.SwarmID).Str
	if !regexp.MustCompile(`^[0-9a-f]{64}$`).MatchString(first) || first == second {
		t.Errorf("got %q and %q, want two different IDs", first, second)
	}
	expect(t, "a given ID", sentLabel(parse(t, `"Labels":{"com.docker.swarm.id":"given"}`), label.SwarmID).Str, "given")
}

func TestNodeLabelIsNeverStored(t *testing.T) {
	c := parse(t, `"labels":{"shoal.node":"alpha","app":"shop"}`)
	expect(t, "the body names the node", strings.Contains(c.Body(4), "alpha"), false)
	expect(t, "another label", sentLabel(c, "app").Str, "shop")
}

func TestAnImageGivenByIDKeepsTheNameThatWasAskedFor(t *testing.T) {
	c := parse(t, ``)
	asked := c.Image
	c.UseImageID("sha256:abc")
	expect(t, "the image and its label", []string{sent(c, "Image").Str, sentLabel(c, "shoal.image").Str},
		[]string{"sha256:abc", asked})
}

func TestCheckName(t *testing.T) {
	for name, want := range map[string]string{"ab": "ab", "/web": "web", "0_a.B-": "0_a.B-"} {
		if got, err := spec.CheckName(name); got != want || err != nil {
			t.Errorf("CheckName(%q) = %q, %v; want %q", name, got, err, want)
		}
	}
	for _, name := range []string{"", "a", "/a", "//web", "-web", "node/web", "we b", "wéb", "web\n"} {
		want := "Invalid container name (" + name + "), only [a-zA-Z0-9][a-zA-Z0-9_.-] are allowed"
		if _, err := spec.CheckName(name); !errdefs.IsInvalidArgument(err) || err.Error() != want {
			t.Errorf("CheckName(%q): got %v, want %q", name, err, want)
		}
	}
}

// An engine merges objects that are given twice, as Parse does.
func TestRepeatedHostConfigReachesTheEngineAsItWasRead(t *testing.T) {
	c := parse(t, `"Labels":{"shoal.cpus":"2"},"HostConfig":{"Memory":1000},"hostconfig":{"CpuShares":2}`)
	received, err := spec.Parse([]byte(c.Body(4)), spec.Rules{})
	if err != nil {
		t.Fatal(err)
	}
	expect(t, "the memory limit that the engine gets", received.Host.Memory, c.Host.Memory)
}
