package integration

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/docker/docker/api/types/container"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
)

// audited returns the changes that the managers have logged in JSON, in no order.
func audited(t *testing.T, c *rig.Cluster) (changes []string) {
	for _, m := range c.Managers() {
		for line := range strings.Lines(m.Log()) {
			if !gjson.Valid(line) {
				t.Fatalf("this line of the log is not JSON: %s", line)
			}
			entry := gjson.Parse(line)
			if entry.Get("msg").Str == "Audit" && strings.HasPrefix(entry.Get("client").Str, "context") {
				var fields []string
				for _, field := range entry.Get("[client,method,path,name,node,status]").Array() {
					fields = append(fields, field.String())
				}
				changes = append(changes, strings.Join(fields, " "))
			}
		}
	}
	slices.Sort(changes)
	return changes
}

func TestEachChangeIsLoggedOnceWithWhoWhatAndWhere(t *testing.T) {
	t.Parallel()
	c := rig.NewManagedCluster(t, 2, 2, "--log-format", "json")
	primary, replicas := c.Roles()
	atReplica := []string{"--address", replicas[0].Gossip.Addr().String()}
	reader, ada := primary.NewContext("reader", append(atReplica, "--read-only")...),
		primary.NewContext("ada", atReplica...)
	await.Equal(t, "a ping through the replica", 200, func() int { return ada.StatusOf("GET /_ping") })

	ada.Create("--name web -i -e constraint:node==n2 -e PASSWORD=hunter2 busybox cat")
	ada.Call("POST /containers/web/start").Is(204)
	ada.Hijack(rig.WithUpgrade, "POST /containers/web/attach?stream=1&stdin=1&stdout=1") // which stays open
	ada.Call(`POST /volumes/create {"Name":"data"}`).Is(201)
	ada.Call("POST /containers/prune").Is(200)
	ada.Call("GET /containers/web/json").Is(200)
	reader.Call("DELETE /containers/web").Is(403)
	ada.Call("DELETE /nodes/n1").Is(409)

	want := fmt.Sprintf("%q", []string{
		"context ada DELETE /nodes/n1 n1 409",
		"context ada POST /containers/create web n2 201",
		"context ada POST /containers/prune n1, n2 200",
		"context ada POST /containers/web/attach n2 101",
		"context ada POST /containers/web/start n2 204",
		"context ada POST /volumes/create data 201",
		"context reader DELETE /containers/web 403",
	})
	await.Equal(t, "the changes", want, func() string { return fmt.Sprintf("%q", audited(t, c)) })
	if strings.Contains(primary.Log(), "hunter2") {
		t.Error("a container's environment is in the log")
	}
}

func TestClientsTextStaysOnItsLineOfTheLog(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 1)
	c.Call("POST /containers/a%%0Dlevel=forged/rename?name=b%%0Alevel=forged").Is(404)
	c.AwaitLog("Audit")
	if strings.Contains(c.Log(), "\nlevel=forged") || strings.Contains(c.Log(), "\r") {
		t.Errorf("a client wrote a line of the log:\n%s", c.Log())
	}
}

func TestCreateWhoseClientLeavesIsNoServerError(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 1)
	c.Run("-m 8g")
	ctx, leave := context.WithCancel(t.Context())
	go func() {
		_, _ = c.Docker.ContainerCreate(ctx,
			&container.Config{Image: "busybox", Labels: map[string]string{"shoal.wait": "1h"}},
			&container.HostConfig{Resources: container.Resources{Memory: 4 << 30}}, nil, nil, "") // which is cut short
	}()
	await.Equal(t, "waiting creates", "1", func() string { return c.Call("GET /shoal/v1/queue").Get("#") })
	leave()
	c.AwaitLog("status=499")
}
