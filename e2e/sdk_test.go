package e2e

import (
	"testing"

	"github.com/shoal-cluster/shoal/internal/testkit/lab"
)

func TestPythonSDKSeesTheClusterAsOneEngine(t *testing.T) {
	// The wording of errors varies by version, so all engines have the same.
	engine := lab.HostSpec{Engine: lab.Classic}
	c := privateCluster(t, engine, engine, engine)
	tour := func(host, prefix string) []string {
		t.Helper()
		// Debian's python3-docker is for Debian's interpreter.
		out, err := c.Hub.Command(t.Context(), "/usr/bin/python3", "testdata/sdk_tour.py", host, prefix).CombinedOutput()
		if err != nil {
			t.Fatalf("the tour of %s: %v\n%s", host, err, out)
		}
		return lines(string(out))
	}
	onCluster := tour(c.manager.URL(), "cluster")
	onEngine := tour(c.Hosts[0].EngineURL(), "single")
	equal(t, "the tour", onCluster, onEngine)
	equal(t, "its last step", onCluster[len(onCluster)-1], "done: true")
}
