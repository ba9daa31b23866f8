package view_test

import (
	"errors"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
	"github.com/shoal-cluster/shoal/internal/view"
)

func TestSummaryIsTheEnginesWithTheNodeAndAFreshStatus(t *testing.T) {
	simulate(t, simengine.Options{}, func(t *testing.T, r *rig) {
		r.sim.InventField("Novel", []byte(`9007199254740993`))
		must(t, r.sim.Preload(simengine.Container{Name: "web", Labels: map[string]string{"a": "b", "shoal.node": "stale"}}))
		r.connect()
		fields := func() string {
			list := r.container("web").AppendSummary([]byte("["), viewAt(time.Now().Add(3*time.Hour)))
			return gjson.Get(string(list)+"]", "0.[State,Status,Labels,Novel]").Raw
		}
		expect(t, "the entry", fields(), `["running","Up 3 hours",{"a":"b","shoal.node":"alpha"},9007199254740993]`)
		r.Watcher.Lost(errors.New("host is gone"))
		expect(t, "the entry", fields(), `["running","Host Down",{"a":"b","shoal.node":"alpha"},9007199254740993]`)
	})
}

func TestNodeNamesComeBeforeThePlainOnesOnlyIfAskedFor(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		web := &view.Container{Engine: r.Engine, Name: "web", LinkNames: []string{"app/db"}, Summary: `{"Id":"1"}`}
		how := viewAt(time.Now())
		names := func() string { return gjson.GetBytes(web.AppendSummary(nil, how), "Names").Raw }
		expect(t, "the plain names", names(), `["/web","/app/db"]`)
		how.NodeNames = true
		expect(t, "the names with the node's", names(), `["/alpha/web","/web","/app/db"]`)
	})
}

func TestInspectGainsTheNodeAndReachablePortsAndKeepsTheRest(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		const asked = `{"PortBindings":{"80/tcp":[{"HostIp":"","HostPort":"8080"}]}}`
		web := &view.Container{Engine: r.Engine}
		answer := gjson.Parse(`{"Novel":9007199254740993,"Config":{"Labels":null},"HostConfig":` + asked +
			`,"NetworkSettings":{"Ports":{"80/tcp":[{"HostIp":"0.0.0.0","HostPort":"8080"},{"HostIp":"::","HostPort":"8080"}],` +
			`"81/tcp":null,"82/tcp":[{"HostIp":"","HostPort":"8082"}]}}}`)
		document, err := web.PresentInspect(answer, viewAt(time.Now()))
		must(t, err)
		for path, want := range map[string]string{
			"Novel":                  `9007199254740993`,
			"Config.Labels":          `{"shoal.node":"alpha"}`,
			"Node.[ID,Name,IP,Addr]": `["ID-A","alpha","192.0.2.1","192.0.2.1:2375"]`,
			"HostConfig":             asked, // tools copy it into new containers, which may land elsewhere
			"NetworkSettings.Ports": `{"80/tcp":[{"HostIp":"192.0.2.1","HostPort":"8080"}],"81/tcp":null,` +
				`"82/tcp":[{"HostIp":"192.0.2.1","HostPort":"8082"}]}`,
		} {
			expect(t, path, gjson.Get(document, path).Raw, want)
		}
	})
}

func viewAt(now time.Time) view.Presentation {
	return view.Presentation{Now: now, ImageID: func(c *view.Container) string { return c.ImageID }}
}
