package integration

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/docker/docker/api/types/image"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
	"github.com/shoal-cluster/shoal/internal/await"
	"github.com/shoal-cluster/shoal/internal/simengine"
)

// tagDirectly gives an image another tag on its engine, and waits until the manager knows.
func (c *imageCluster) tagDirectly(e *rig.Engine, source, target string) {
	c.t.Helper()
	e.Direct().Call("POST /images/%s/tag?repo=%s", source, target).Is(201)
	c.awaitImage(target)
}

func (c *imageCluster) awaitImage(ref string) {
	c.t.Helper()
	await.Equal(c.t, "the status of "+ref, 200, func() int { return c.Call("GET /images/%s/json", ref).Status })
}

// misreport has e list the image of a tag under another ID, and describe it with replacements.
func misreport(e *rig.Engine, tag, id string, replacements ...string) {
	own := e.Images()[tag]
	details := strings.NewReplacer(append(replacements, own, id)...).Replace(e.Direct().Call("GET /images/%s/json", tag).Is(200).Body)
	e.Distort(simengine.ImageList, func(list string) string { return strings.NewReplacer(own, id, `["`+tag+`"]`, `[]`).Replace(list) })
	e.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		asked := strings.HasSuffix(r.URL.Path, id+"/json")
		if asked {
			_, _ = io.WriteString(w, details)
		}
		return asked
	})
}

// asContainerd is a replacement for misreport, by which an image seems to be in the other store.
var asContainerd = []string{`"Id":`, `"Descriptor":{"Digest":"sha256:0"},"Id":`}

func TestNodesOwnImageDoesNotStandInForTheRegistrys(t *testing.T) {
	for _, tag := range []string{"nginx:latest", "registry.example/private:latest"} {
		t.Run(tag, func(t *testing.T) {
			c := newImageCluster(t, []string{"own"}, nil)
			holder, other := c.Engines[0], c.Engines[1]
			own := c.imageID("own")
			if c.hub.Publish(tag); strings.Contains(tag, "private") {
				c.hub.RequirePassword(tag, "ada", "secret")
			}
			c.tagDirectly(holder, "own", tag)

			// A name that no registry has can only mean this image, and takes no other name along.
			c.runsEverywhere("own", own)
			c.createOn(other, tag).Refuses(503, "docker pull "+tag, "docker tag "+tag+" "+tag)
			c.createOn(holder, "-e reschedule:on-node-failure "+tag).Refuses(409, "docker tag "+tag)
			mentions(t, "warming", c.Call("POST /shoal/v1/images/warm?image=%s", tag).Body, "docker tag "+tag)
			for range 3 {
				c.Create("%s", tag)
			}
			equal(t, "containers", c.Holdings(), []int{3, 0})
			equal(t, "the tag on n2", other.Images()[tag], "")

			c.tag(tag, tag)
			c.runsEverywhere(tag, own)
		})
	}
}

func TestBuilderIsNotGivenANodesOwnImageUnderTheRegistrysName(t *testing.T) {
	c := newImageCluster(t, nil, nil)
	c.buildsFrom("nginx:latest")
	builder, other := c.builderAndOther()
	c.hub.Publish("nginx")
	c.tagDirectly(other, "busybox", "nginx")
	c.Call("POST /build %s", contextOf(t, "FROM nginx")).Refuses(503, "nginx:latest")
	equal(t, "the builder's tag", builder.Images()["nginx:latest"], "")
}

func TestImageThatWasPulledDirectlyRunsEverywhere(t *testing.T) {
	c := newImageCluster(t, nil, nil, nil)
	c.hub.Publish("nginx")
	c.Engines[0].Direct().Call("POST /images/create?fromImage=nginx&tag=latest").Is(200)
	c.awaitImage("nginx")
	c.hub.Publish("nginx") // the tag moves on
	c.runsEverywhere("nginx", c.Engines[0].Images()["nginx:latest"])
	equal(t, "downloads, one of them the proof", c.hub.Downloads(), 2)
}

func TestDigestOfAnotherImageProvesNothing(t *testing.T) {
	c := newImageCluster(t, []string{"own"}, nil)
	holder, other := c.Engines[0], c.Engines[1]
	c.hub.Publish("nginx")
	digest := holder.Direct().Call("GET /distribution/nginx/json").Is(200).Get("Descriptor.digest")
	holder.Distort(simengine.ImageList, func(list string) string {
		return strings.ReplaceAll(list, `"RepoDigests":[],"RepoTags":["own:latest"]`, `"RepoDigests":["nginx@`+digest+`"],"RepoTags":["nginx:latest"]`)
	})
	c.restartWithoutViews()

	c.createOn(other, "nginx").Refuses(404, "No such image")
	equal(t, "loads on n2", loads(other), 0)
	_, err := c.Pull("nginx", image.PullOptions{})
	rig.Check(t, err)
	equal(t, "the image on n2", c.imageRunOn(other, "nginx"), c.imageID("nginx@"+digest))
}

func TestSilentRegistryIsAskedOnce(t *testing.T) {
	c := newImageCluster(t, []string{"app:1", "app:2"}, nil)
	target := c.Engines[1]
	target.Hang(simengine.Distribution)
	for _, tag := range []string{"app:1", "app:2"} {
		equal(t, "the image of "+tag, c.imageRunOn(target, tag), c.imageID(tag))
	}
	equal(t, "look-ups", target.Requests(simengine.Distribution), 1)
}

func TestIDIsNotTakenForTheImageThatANodeDescribesUnderIt(t *testing.T) {
	c := newImageCluster(t, []string{"other"}, []string{"other"}, nil)
	id := "sha256:" + strings.Repeat("ab", 32)
	misreport(c.Engines[0], "other:latest", id, asContainerd...)
	c.restartWithoutViews()
	for _, target := range c.Engines[1:] {
		c.createOn(target, id).Refuses(503, "copy image "+id)
	}
}

func TestNodeCannotAddAPlatformToARecordedTag(t *testing.T) {
	c := newImageCluster(t, nil, nil, nil)
	wrong, target := c.Engines[1], c.Engines[2]
	id := c.appearOn(c.Engines[0], "app")
	c.hub.Publish("other")
	for _, e := range []*rig.Engine{wrong, target} {
		e.Direct().Call("POST /images/create?fromImage=other&tag=latest&platform=linux/386").Is(200)
	}
	misreport(wrong, "other:latest", id, asContainerd...)
	c.restartWithoutViews()

	c.tag("app", "alias")
	for _, tag := range []string{"app", "alias"} {
		c.createOn(target, "--platform linux/386 "+tag).Refuses(503, "copy image "+tag)
	}
	// No record keeps the claim once its node has dropped it.
	wrong.Distort(simengine.ImageList, nil)
	c.restartWithoutViews()
	for _, tag := range []string{"app", "alias"} {
		c.createOn(target, "--platform linux/386 "+tag).Refuses(404, "No such image")
	}
}

func TestBuildThatWouldDeleteANeededImageFails(t *testing.T) {
	c := newImageCluster(t, []string{"app"})
	e := c.Engines[0]
	e.Distort(simengine.Info, func(info string) string {
		return strings.Replace(info, `"DriverStatus":null`, `"DriverStatus":[["driver-type","io.containerd.snapshotter.v1"]]`, 1)
	})
	c.restartWithoutViews()
	created := c.stalledCreate(e, simengine.ContainerCreate, e, "app")
	e.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		tags := strings.HasSuffix(r.URL.Path, "/tag")
		if tags {
			http.Error(w, "no space left on device", http.StatusInternalServerError)
		}
		return tags
	})
	c.Call("POST /build?t=app %s", contextOf(t, "FROM busybox")).Refuses(500, "keep the present app:latest", "no space left")
	e.Resume()
	created().Is(201)
}
