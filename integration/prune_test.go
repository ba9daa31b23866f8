package integration

import (
	"testing"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
)

func TestPrunesAndDiskUsageNameANodeThatIsDown(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 2)
	for _, node := range []string{"n1", "n2"} {
		c.Create("-e constraint:node==%s", node)
		c.Call(`POST /volumes/create {"Name":"%s/"}`, node).Is(201)
		c.Call(`POST /networks/create {"Name":"%s/net-%[1]s"}`, node).Is(201)
	}
	c.TakeDown(c.Engines[1])

	c.Call("GET /system/df").Refuses(503, "n2", "The others hold", "KiB of volumes")
	for _, kind := range []string{"containers", "volumes", "networks"} {
		c.Call("POST /%s/prune", kind).Refuses(503, "not n2", "nodes=available", "deleted so far: 1")
		c.Call("POST /%s/prune%s", kind, filtered("node=n1")).Is(200)
	}
	for _, kind := range []string{"containers", "volumes", "networks", "images"} {
		c.Call("POST /%s/prune", kind).Refuses(503, "not n2")
		c.Call("POST /%s/prune%s", kind, filtered("nodes=available")).Is(200)
		c.Call("POST /%s/prune%s", kind, filtered("nodes=n1")).Refuses(400, "its only value")
	}
	equal(t, "containers", c.Holdings(), []int{0, 1})
}
