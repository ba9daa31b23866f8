package integration

import (
	"slices"
	"strings"
	"testing"

	"github.com/docker/docker/api/types/image"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
)

func loads(e *rig.Engine) int { return e.Requests(simengine.ImageLoad) }

// An imageCluster is a cluster whose engines share a registry.
type imageCluster struct {
	*rig.Cluster
	t   *testing.T
	hub *simengine.Registry
}

// newImageCluster starts an engine for each list of images, which it has besides busybox.
// It makes the test parallel.
func newImageCluster(t *testing.T, holdings ...[]string) *imageCluster {
	t.Helper()
	t.Parallel()
	hub := simengine.NewRegistry()
	engines := rig.NewEngines(t, len(holdings), simengine.Options{Registry: hub})
	for i, refs := range holdings {
		engines[i].PreloadImages(refs...)
	}
	return &imageCluster{rig.Manage(t, engines), t, hub}
}

func (c *imageCluster) imageID(ref string) string {
	c.t.Helper()
	return c.Call("GET /images/%s/json", ref).Is(200).Get("Id")
}

func (c *imageCluster) tag(source, target string) {
	c.t.Helper()
	c.Call("POST /images/%s/tag?repo=%s", source, target).Is(201)
}

// release publishes the next image of a tag, pulls it, and returns its ID.
func (c *imageCluster) release(ref string) string {
	c.t.Helper()
	c.hub.Publish(ref)
	_, err := c.Pull(ref, image.PullOptions{})
	rig.Check(c.t, err)
	return c.imageID(ref)
}

// tags returns the tags that the manager lists, in order.
func (c *imageCluster) tags() []string {
	c.t.Helper()
	list, err := c.Docker.ImageList(c.t.Context(), image.ListOptions{})
	rig.Check(c.t, err)
	var tags []string
	for _, summary := range list {
		tags = append(tags, summary.RepoTags...)
	}
	slices.Sort(tags)
	return tags
}

func (c *imageCluster) createOn(e *rig.Engine, ref string) rig.Answer {
	return c.TryCreate("-e constraint:node==%s %s", e.Name(), ref)
}

// imageRunOn returns the ID of the image that a container of ref gets on e, by e's own account.
func (c *imageCluster) imageRunOn(e *rig.Engine, ref string) string {
	c.t.Helper()
	id := c.createOn(e, ref).Is(201).Get("Id")
	defer c.Remove(id)
	return e.Direct().Inspect(id).Get("Image")
}

// runsEverywhere checks that ref gives the image with the ID on every node.
func (c *imageCluster) runsEverywhere(ref, id string) {
	c.t.Helper()
	for _, e := range c.Engines {
		equal(c.t, "the image of "+ref+" on "+e.Name(), c.imageRunOn(e, ref), id)
	}
}

func (c *imageCluster) restartManager(healthy int) {
	c.t.Helper()
	c.Stop()
	c.Start()
	c.AwaitHealthy(healthy)
}

// stalledCreate starts a create on target, and returns once it waits for a route of holdUp.
func (c *imageCluster) stalledCreate(
	holdUp *rig.Engine, route simengine.Route, target *rig.Engine, args string,
) (answer func() rig.Answer) {
	c.t.Helper()
	before := holdUp.Requests(route)
	holdUp.Hang(route)
	answer = rig.InBackground(c.t, func() rig.Answer { return c.createOn(target, args) })
	await.Equal(c.t, "calls of "+string(route), before+1, func() int { return holdUp.Requests(route) })
	return answer
}

// spoilArchives makes e save archives that no engine will load.
func spoilArchives(e *rig.Engine) {
	e.Distort(simengine.ImageSave, func(archive string) string {
		return strings.ReplaceAll(archive, `"Config":"blobs`, `"Config":"blubs`)
	})
}
