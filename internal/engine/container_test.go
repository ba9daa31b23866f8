package engine_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
)

func TestStatusText(t *testing.T) {
	now := time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	started, finished := now.Add(-3*time.Hour), now.Add(-5*time.Minute)
	for want, state := range map[string]engine.ContainerState{
		"Created":                       {Status: "created"},
		"Up 3 hours":                    {Status: "running", StartedAt: started, FinishedAt: finished},
		"Up 3 hours (health: starting)": {Status: "running", StartedAt: started, Health: "starting"},
		"Up 3 hours (unhealthy)":        {Status: "running", StartedAt: started, Health: "unhealthy"},
		"Up 3 hours (Paused)":           {Status: "paused", StartedAt: started, Health: "healthy"},
		"Up Less than a second":         {Status: "running", StartedAt: now.Add(time.Second)}, // a clock slightly ahead
		"Restarting (1) 5 minutes ago":  {Status: "restarting", StartedAt: started, FinishedAt: finished, ExitCode: 1},
		"Exited (137) 5 minutes ago":    {Status: "exited", StartedAt: started, FinishedAt: finished, ExitCode: 137},
		"Removal In Progress":           {Status: "removing"},
		"Dead":                          {Status: "dead"},
		// These two have not been inspected yet.
		"Up":     {Status: "running"},
		"Exited": {Status: "exited"},
	} {
		expect(t, "the status", state.Describe(now), want)
	}
}

func TestEveryStateButCreatedIsEitherRunningOrEnded(t *testing.T) {
	type class struct{ Running, Ended bool }
	for status, want := range map[string]class{
		"created": {},
		"running": {Running: true}, "paused": {Running: true}, "restarting": {Running: true},
		"exited": {Ended: true}, "removing": {Ended: true}, "dead": {Ended: true},
	} {
		state := engine.ContainerState{Status: status}
		expect(t, status, class{state.Running(), state.Ended()}, want)
	}
}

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
		r.Lost(errors.New("host is gone"))
		expect(t, "the entry", fields(), `["running","Host Down",{"a":"b","shoal.node":"alpha"},9007199254740993]`)
	})
}

func TestListedPortsAreWhereTheyCanBeReached(t *testing.T) {
	const v4, v6 = "192.0.2.1:2375", "[2001:db8::1]:2375"
	// A port is written as ADDRESS,PORT,PROTOCOL.
	encode := func(ports string) string {
		var entries []string
		for port := range strings.FieldsSeq(ports) {
			parts := strings.Split(port, ",")
			entry := `{"IP":"` + parts[0] + `","PrivatePort":` + parts[1] + `,"Type":"` + parts[2] + `"}`
			entries = append(entries, strings.Replace(entry, `"IP":"",`, "", 1))
		}
		return "[" + strings.Join(entries, ",") + "]"
	}
	for _, tc := range []struct{ name, node, listed, want string }{
		{"a wildcard becomes the node", v4, "0.0.0.0,80,tcp", "192.0.2.1,80,tcp"},
		{"its twin is dropped", v4, "::,80,tcp 0.0.0.0,80,tcp", "192.0.2.1,80,tcp"},
		{"likewise on an IPv6 node", v6, "0.0.0.0,80,tcp ::,80,tcp", "2001:db8::1,80,tcp"},
		{"another port is no twin", v4, "0.0.0.0,80,tcp ::,81,tcp", "192.0.2.1,80,tcp ::,81,tcp"},
		{"another protocol is no twin", v4, "0.0.0.0,53,tcp ::,53,udp", "192.0.2.1,53,tcp ::,53,udp"},
		{"a chosen address stays", v4, "127.0.0.1,80,tcp", "127.0.0.1,80,tcp"},
		{"a port that is only exposed gains no address", v4, ",80,tcp", ",80,tcp"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			simulate(t, simengine.Options{}, func(t *testing.T, r *rig) {
				r.create("web")
				r.wire.rewrite(listPath, strings.NewReplacer(`"Ports":[]`, `"Ports":`+encode(tc.listed)).Replace)
				r.findAt(tc.node)
				settle()
				expect(t, "ports", r.container("web").Listed("Ports").Raw, encode(tc.want))
			})
		})
	}
}

func TestInspectGainsTheNodeAndReachablePortsAndKeepsTheRest(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		const asked = `{"PortBindings":{"80/tcp":[{"HostIp":"","HostPort":"8080"}]}}`
		web := &engine.Container{Engine: r.Engine}
		document, err := web.PresentInspect(gjson.Parse(`{"Novel":9007199254740993,"Config":{"Labels":null},"HostConfig":`+asked+
			`,"NetworkSettings":{"Ports":{"80/tcp":[{"HostIp":"0.0.0.0","HostPort":"8080"},{"HostIp":"::","HostPort":"8080"}],`+
			`"81/tcp":null,"82/tcp":[{"HostIp":"","HostPort":"8082"}]}}}`), viewAt(time.Now()))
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

func viewAt(now time.Time) engine.View {
	return engine.View{Now: now, ImageID: func(c *engine.Container) string { return c.ImageID }}
}
