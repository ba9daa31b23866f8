package engine

import (
	"testing"
	"time"

	"github.com/docker/go-connections/nat"
)

func TestStatusText(t *testing.T) {
	now := time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	started, finished := now.Add(-3*time.Hour), now.Add(-5*time.Minute)
	for want, state := range map[string]ContainerState{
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
		equal(t, "the status", state.Describe(now), want)
	}
}

func TestEveryStateButCreatedIsEitherRunningOrEnded(t *testing.T) {
	type class struct{ Running, Ended bool }
	for status, want := range map[string]class{
		"created": {},
		"running": {Running: true}, "paused": {Running: true}, "restarting": {Running: true},
		"exited": {Ended: true}, "removing": {Ended: true}, "dead": {Ended: true},
	} {
		state := ContainerState{Status: status}
		equal(t, status, class{state.Running(), state.Ended()}, want)
	}
}

func TestOnTheHostsNetworkExposedPortsReplacePublishedOnes(t *testing.T) {
	got := HostPorts("host", nat.PortMap{"80/tcp": {{HostPort: "8080"}}}, nat.PortSet{"53/udp": {}})
	equal(t, "ports", got, nat.PortMap{"53/udp": {{HostPort: "53"}}})
}
