package e2e

import (
	"os"
	"path/filepath"
	"testing"
)

// The old engine keeps its ID outside its data folder, so only its emptiness shows that it is new.
func TestServiceOutlivesAReinstalledEngine(t *testing.T) {
	c := privateCluster(t, twoEngines...)
	d, h := c.client(t), c.Hosts[0]
	web := d.detach(`trap 'exit 0' TERM; sleep 3000 & wait`, "--name=web",
		"--stop-timeout=5", reschedulable, preferring(h))
	job := d.detach("true", "--name=job", reschedulable, preferring(h))
	d.run("wait", job)

	// The service ends with 0 just as the job did, but at its engine's request.
	check(t, h.ShutDownEngine(t.Context()))
	c.awaitStatus(t, h, "Unhealthy")
	h.Crash()
	check(t, os.Rename(filepath.Join(h.Dir, "docker"), filepath.Join(h.Dir, "docker.old")))
	check(t, h.Boot(t.Context()))

	const fate = `{{index .Config.Labels "shoal.replaces"}} {{.State.Status}}`
	d.awaitInspect(web, fate, web+" running")
	d.awaitInspect(job, fate, job+" created")
}
