package integration

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/docker/docker/api/types/swarm"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
)

// sample returns the value of one series in a scrape, or nothing.
func sample(scrape, series string) string {
	_, rest, _ := strings.Cut(scrape, "\n"+series+" ")
	value, _, _ := strings.Cut(rest, "\n")
	return value
}

func TestMetricsFollowTheCluster(t *testing.T) {
	t.Parallel()
	addr := rig.NewAddress(t).String()
	c := rig.NewCluster(t, 3, "--metrics-addr", addr)
	monitor := rig.Dial(t, "tcp://"+addr, nil)
	c.TakeDown(c.Engines[2])
	c.Engines[0].PreloadImages("secret-app:1")
	c.Engines[0].Restart() // so that the manager reads it
	await.Equal(t, "the image's status", 200, func() int { return c.StatusOf("GET /images/secret-app:1/json") })
	c.AwaitHealthy(2)

	c.Run("--name secret-name -m 1g --cpus 1.5 -e constraint:node==~n2 %s secret-app:1", withPolicy)
	c.TryCreate("-m 64g").Is(503)
	setNodeSpec(t, c.Manager, "n2", swarm.NodeAvailabilityDrain, nil)
	await.Equal(t, "reschedules", "1", func() string {
		return sample(monitor.Call("GET /metrics").Body, `shoal_reschedules_total{result="succeeded"}`)
	})
	rig.InBackground(t, func() rig.Answer { return c.TryCreate("-m 8g -l shoal.wait=1h") })
	await.Equal(t, "waiting creates", "1", func() string {
		return sample(monitor.Call("GET /metrics").Body, "shoal_waiting_creates")
	})
	c.Call("BREW /secret-path").Is(404)

	for series, want := range map[string]string{
		`shoal_requests_total{code="201",method="POST",route="/containers/create"}`:       "1",
		`shoal_requests_total{code="204",method="POST",route="/containers/{name}/start"}`: "1",
		`shoal_requests_total{code="404",method="other",route="other"}`:                   "1",
		`shoal_request_duration_seconds_count{method="POST",route="/containers/create"}`:  "2",
		`shoal_refusals_total{reason="resources"}`:                                        "1",
		`shoal_nodes{state="healthy"}`:                                                    "2",
		`shoal_nodes{state="unhealthy"}`:                                                  "1",
		`shoal_containers{state="running"}`:                                               "1",
		`shoal_reserved_cpus`:                                                             "1.5",
		`shoal_reserved_memory_bytes`:                                                     "1.073741824e+09",
		`shoal_capacity_cpus`:                                                             "8",
		`shoal_image_transfers_total{result="succeeded"}`:                                 "1",
		`shoal_raft_is_primary`:                                                           "1",
		`shoal_raft_managers{state="primary"}`:                                            "1",
	} {
		await.Equal(t, series, want, func() string { return sample(monitor.Call("GET /metrics").Body, series) })
	}
	scrape := c.Call("GET /metrics").Is(200).Body
	for _, series := range []string{
		`shoal_scheduling_duration_seconds_count{stage="prioritizing"}`, "shoal_image_transfer_bytes_total",
		"shoal_raft_applied_index",
	} {
		if value := sample(scrape, series); value == "" || value == "0" {
			t.Errorf("%s is %q", series, value)
		}
	}
	if leak := regexp.MustCompile(`.*(secret|"n[123]"|BREW).*`).FindString(scrape); leak != "" {
		t.Errorf("a label has a client's or a node's words: %s", leak)
	}
	monitor.Call("GET /containers/json").Is(404)

	served := metricNames(regexp.MustCompile(`(?m)^# TYPE .*`).FindAllString(scrape, -1)...)
	equal(t, "the metrics in the manual", metricNames(readFile(t, "../docs/monitoring.md")), served)
	for _, name := range metricNames(readFile(t, "../examples/alerts.yaml")) {
		if !slices.Contains(served, name) {
			t.Errorf("an example alert uses %s, which is not served", name)
		}
	}
}

func metricNames(texts ...string) []string {
	names := regexp.MustCompile(`\bshoal_\w+`).FindAllString(strings.Join(texts, "\n"), -1)
	slices.Sort(names)
	return slices.Compact(names)
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	rig.Check(t, err)
	return string(text)
}

func TestManagerWithoutAQuorumIsAliveAndNotReady(t *testing.T) {
	t.Parallel()
	c := rig.NewManagedCluster(t, 2, 1)
	await.Equal(t, "readiness", 200, func() int { return c.StatusOf("GET /readyz") })
	equal(t, "the manager's health", rig.Shoal(t, "health", "--data-dir", c.Dir).Output(), "ready")
	equal(t, "the agent's health", rig.Shoal(t, "health", "--data-dir", c.Agents[0].Dir).Output(), "ready")

	c.Others[0].Stop()
	await.Equal(t, "readiness", "the manager hears from no primary\n", func() string { return c.Call("GET /readyz").Body })
	c.Call("GET /healthz").Is(200)
	_, stderr := failingCommand(t, "health", "--data-dir", c.Dir)
	wantPrinted(t, stderr, "no primary")
	c.Engines[0].StopListening()
	_, stderr = failingCommand(t, "health", "--data-dir", c.Agents[0].Dir)
	wantPrinted(t, stderr, "cannot reach its engine")
	_, stderr = failingCommand(t, "health", "--data-dir", c.Others[0].Dir)
	wantPrinted(t, stderr, "no manager or agent answers")
}
