package e2e

import (
	"strings"
	"time"

	"github.com/shoal-cluster/shoal/internal/testkit/lab"
)

func testcontainersNodeJob(j *job) {
	j.expectSaw(j.abandon("NODE_PATH="+lab.Tool("suite/npm/node_modules"), "node", "run.cjs"),
		"web serves copied", "exec gives 3", "a zone serves a", "a zone serves b", "a zone serves c")
}

func testcontainersGoJob(j *job) {
	out := j.abandon(goBuild(j.t, "testcontainers", "test", "-c"), "-test.v", "-abandon")
	j.expect("the tests that passed", strings.Join(matches(`--- PASS: (\w+)`, out), " "),
		"TestThreeContainersTalk TestTheyTalkInEachZone TestABuiltImageReadsAVolume")
}

// abandon runs a user of Testcontainers that builds an image and removes nothing, and waits until the reaper has
// removed that image. The rest is for awaitNothingLeft.
func (j *job) abandon(command ...string) string {
	j.t.Helper()
	now := time.Now().Format(time.RFC3339Nano) // The last job's reaper may have ended within this second.
	events := j.d.start("events", "--since", now, "--filter=label=org.testcontainers.ryuk=true",
		"--filter=event=die", "--format", "the reaper ended with {{.Actor.Attributes.exitCode}}.")
	out := j.tool(append(testcontainersEnv(j.endpoint), command...)...)
	events.expect("the reaper ended")
	j.expect("the events", events.output(), "the reaper ended with 0.\n")
	j.expect("images left", j.d.run("images", "--quiet", "--filter=label=org.testcontainers.lang"), "")
	return out
}
