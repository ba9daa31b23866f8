package doctor

import "github.com/shoal-cluster/shoal/internal/engine"

const failing = "failing"

// examineTrouble reports a node that answers, and has not run a container since it failed to.
func examineTrouble(found *findings, status *engine.Status) {
	if err := status.Trouble.Err; err != nil {
		found.add(failing, status.Name, "Free its disk, or read Docker's log there and restart Docker. It is tried again by itself; "+
			"to try it now, run a container with `-e constraint:node=="+status.Name+"`.", "%v", err)
	}
}
