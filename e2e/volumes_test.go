package e2e

import (
	"crypto/rand"
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/docker/docker/api/types"
	dockerclient "github.com/docker/docker/client"
	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"

	"github.com/shoal-cluster/shoal/internal/testkit/lab"
)

// A probe is a call, as "METHOD /path BODY", and the gjson path of what matters in a successful
// answer. @ starts a name of the run's own, and <…> is a query's filters.
type probe struct{ call, pick string }

var (
	anyID        = regexp.MustCompile(`[0-9a-f]{64}|\b[0-9a-f]{12}\b`)
	probeFilters = regexp.MustCompile(`<.*>`)
)

// transcript makes the calls, and returns the answers without names and IDs.
func (d *client) transcript(probes []probe) (answers []string) {
	d.t.Helper()
	prefix := d.name(strings.ToLower(rand.Text()[:4]) + "-")
	for _, p := range probes {
		call := probeFilters.ReplaceAllStringFunc(strings.ReplaceAll(p.call, "@", prefix), func(filters string) string {
			return "?filters=" + url.QueryEscape("{"+strings.Trim(filters, "<>")+"}")
		})
		parts := append(strings.SplitN(call, " ", 3), "")
		got := d.call(parts[0], "/v1.51"+parts[1], parts[2], nil).finish()
		if got.Status < 300 {
			got.Body = gjson.Get(got.Body, strings.ReplaceAll(p.pick, `"@`, `"`+prefix)).Raw
		}
		body := anyID.ReplaceAllString(strings.ReplaceAll(strings.TrimSpace(got.Body), prefix, "@"), "ID")
		answers = append(answers, fmt.Sprint(p.call, " → ", got.Status, " ", body))
	}
	return answers
}

// answersAsAnEngine compares the manager with the host's engine.
func (d *client) answersAsAnEngine(h *lab.Host, probes []probe) {
	d.t.Helper()
	want := d.direct(h).transcript(probes)
	for i, got := range d.transcript(probes) {
		if got != want[i] {
			d.t.Errorf("\nmanager: %s\nengine:  %s", got, want[i])
		}
	}
}

// TestVolumesAndNetworksOnEmptyNodes has a cluster of its own, since an engine refuses prunes that
// overlap. Each part leaves the nodes empty.
func TestVolumesAndNetworksOnEmptyNodes(t *testing.T) {
	c := privateCluster(t, lab.HostSpec{Engine: lab.Old}, lab.HostSpec{Engine: lab.Classic})
	t.Run("volume routes", func(t *testing.T) { testVolumeRoutes(t, c) })
	t.Run("network routes", func(t *testing.T) { testNetworkRoutes(t, c) })
	t.Run("disk usage", func(t *testing.T) { testDiskUsageForSeveralAtOnce(t, c) })
	t.Run("projects", func(t *testing.T) { testProjects(t, c) })
}

func testDiskUsageForSeveralAtOnce(t *testing.T, c *cluster) {
	api, err := dockerclient.NewClientWithOpts(dockerclient.WithHost(c.manager.URL()),
		dockerclient.WithAPIVersionNegotiation())
	check(t, err)
	defer api.Close()
	var all errgroup.Group
	for range 16 {
		all.Go(func() error {
			_, err := api.DiskUsage(t.Context(), types.DiskUsageOptions{})
			return err
		})
	}
	check(t, all.Wait())
}

func testVolumeRoutes(t *testing.T, c *cluster) {
	const volume, names = "[Name,Driver,Scope,Labels,Options]", "Volumes.#.Name"
	c.client(t).answersAsAnEngine(c.Hosts[1], []probe{
		{`POST /volumes/create {"Name":"@a","Labels":{"@l":"1"}}`, volume},
		{`POST /volumes/create {"Name":"@a","Labels":{"@l":"2"}}`, volume},
		{`POST /volumes/create {"Name":"@b","Labels":{"@l":"2"},"DriverOpts":{"type":"tmpfs","device":"tmpfs"}}`, volume},
		{`POST /volumes/create {"Name":"@c","DriverOpts":{"colour":"red"}}`, ""},
		{`POST /volumes/create {"Name":"@c!"}`, ""},
		{`POST /volumes/create {"Labels":{"@anonymous":""}}`, "[Name,Labels.@keys.#]"},
		{
			`POST /volumes/create {"Name":"@unpruned","Labels":{"@l":"2"},"DriverOpts":{"type":"tmpfs","device":"tmpfs"}}`,
			"Name",
		},
		{`GET /volumes/@a`, volume},
		{`GET /volumes/@c`, ""},
		{`GET /volumes<"name":["@a"]>`, names},
		{`GET /volumes<"name":["^@c"]>`, "Volumes"},
		{`GET /volumes<"label":["@l=1"],"driver":["local"],"dangling":["1"]>`, names},
		{`GET /volumes<"colour":["red"]>`, ""},
		{`GET /volumes<"dangling":["maybe"]>`, ""},

		{
			`POST /containers/create?name=@user {"Image":"busybox","Cmd":["true"],` +
				`"Env":["constraint:node==node-2"],"HostConfig":{"Binds":["@b:/b","@implied:/i"]}}`, "Warnings",
		},
		{`GET /volumes/@b`, volume},
		{`GET /volumes<"name":["@a","@b"],"dangling":["false"]>`, names},
		{`GET /system/df?type=volume`, `Volumes.#(Name=="@b")#`},
		{`GET /system/df?type=volume`, `Volumes.#(Name=="@implied").UsageData`},
		{`DELETE /volumes/@b`, ""},
		{`DELETE /volumes/@b?force=1`, ""},
		{`DELETE /containers/@user`, ""},
		{`DELETE /volumes/@implied`, ""},
		{`DELETE /volumes/@b`, ""},
		{`DELETE /volumes/@b`, ""},
		{`DELETE /volumes/@b?force=1`, ""},

		{`POST /volumes/prune<"until":["1h"]>`, ""},
		{`POST /volumes/prune<"label":["@l"]>`, "@this"},
		{`POST /volumes/prune<"label":["@anonymous"]>`, "@this"},
		{`POST /volumes/prune<"label":["@l"],"all":["true"]>`, "@this"},
		{`DELETE /volumes/@unpruned`, ""},
	})
}

func TestVolumesOfTwoNodesComeTogetherByACopy(t *testing.T) {
	d := sharedCluster(t).client(t)
	here, there, copied := d.run("volume", "create", "node-1/"+d.name("a")),
		d.run("volume", "create", "node-3/"+d.name("b")), d.name("c")
	both := []string{"run", "--rm", "--volume", there + ":/there", "--volume"}
	d.run("run", "--rm", "--volume", here+":/d", busybox, "touch", "/d/file")
	contains(t, d.refused(append(both, here+":/d", busybox, "true")...), here+" (on node-1)",
		there+" (on node-3)", "shoal volume move")

	archive := d.try("run", "--rm", "--volume", here+":/d", busybox, "tar", "-cC", "/d", ".").Stdout
	unpack := []string{"run", "--rm", "-i", "--volume", "node-3/" + copied + ":/d", busybox, "tar", "-xC", "/d"}
	equal(t, "the copy", d.pipe(strings.NewReader(archive), unpack...), result{})
	equal(t, "its files", d.run(append(both, copied+":/d", busybox, "ls", "/d")...), "file")
	d.run("volume", "rm", here, there, copied)
}

func TestVolumeKeepsItsData(t *testing.T) {
	sharedCluster(t).onEachHost(t, func(t *testing.T, d *client, h *lab.Host) {
		volume := d.run("volume", "create", d.name("data"))
		d.run("run", "--rm", on(h), "--volume", volume+":/d", busybox, "sh", "-c", "echo hi >/d/f")
		equal(t, "the file", d.run("run", "--rm", "--mount", "dst=/d,src="+volume, busybox, "cat", "/d/f"), "hi")
		equal(t, "the list", d.run("volume", "ls", "--quiet", "--filter=name="+d.label), volume)
		equal(t, "inspect", d.run("volume", "inspect", volume), d.direct(h).run("volume", "inspect", volume))
		d.run("volume", "rm", volume)
		contains(t, strings.ToLower(d.direct(h).refused("volume", "inspect", volume)), "no such volume")
	})
}
