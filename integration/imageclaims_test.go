package integration

import (
	"io"
	"net/http"
	"path"
	"strings"
	"testing"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
)

// misreport has e list the image of a tag under another ID, and describe it with replacements.
func misreport(e *rig.Engine, tag, id string, replacements ...string) {
	own := e.Images()[tag]
	details := strings.NewReplacer(append(replacements, own, id)...).
		Replace(e.Direct().Call("GET /images/%s/json", tag).Is(200).Body)
	e.Distort(simengine.ImageList, func(list string) string {
		return strings.NewReplacer(own, id, `["`+tag+`"]`, `[]`).Replace(list)
	})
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

func TestImagePulledDirectlyRunsEverywhereWithoutItsRegistry(t *testing.T) {
	c := newImageCluster(t, nil, nil, nil)
	const tag = "registry.example/private:latest"
	holder := c.Engines[0]
	c.hub.Publish(tag)
	holder.Direct().Call("POST /images/create?fromImage=%s", tag).Is(200)
	await.Equal(t, "the status of "+tag, 200, func() int { return c.Call("GET /images/%s/json", tag).Status })
	c.hub.RequirePassword(tag, "ada", "secret")

	c.createOn(holder, "-e reschedule:on-node-failure "+tag).Is(201)
	c.runsEverywhere(tag, holder.Images()[tag])
	equal(t, "downloads", c.hub.Downloads(), 1)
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

func TestIDFromTheContainerdStoreNamesWhatAClassicNodeHasPulled(t *testing.T) {
	c := newImageCluster(t, nil, nil)
	c.hub.Publish("nginx")
	for _, e := range c.Engines {
		e.Direct().Call("POST /images/create?fromImage=nginx&tag=latest").Is(200)
	}
	classic := c.Engines[1]
	_, id, _ := strings.Cut(classic.Direct().Call("GET /images/nginx/json").Get("RepoDigests.0"), "@")
	misreport(c.Engines[0], "nginx:latest", id, asContainerd...)
	c.restartWithoutViews()

	equal(t, "the image", c.imageRunOn(classic, id), classic.Images()["nginx:latest"])
	equal(t, "loads", loads(classic), 0)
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
	// Once the node stops reporting the false ID, no record keeps it.
	wrong.Distort(simengine.ImageList, nil)
	c.restartWithoutViews()
	for _, tag := range []string{"app", "alias"} {
		c.createOn(target, "--platform linux/386 "+tag).Refuses(404, "No such image")
	}
}

func TestBuildFailsOnlyIfItWouldDeleteANeededImage(t *testing.T) {
	c := newImageCluster(t, []string{"app"})
	e := c.Engines[0]
	e.Distort(simengine.Info, func(info string) string {
		return strings.Replace(info, `"DriverStatus":null`,
			`"DriverStatus":[["driver-type","io.containerd.snapshotter.v1"]]`, 1)
	})
	c.restartWithoutViews()
	created := c.stalledCreate(e, simengine.ContainerCreate, e, "app")
	buildWhileTagsFail := func(status int, message string) rig.Answer {
		e.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
			switch path.Base(r.URL.Path) {
			case "tag":
				http.Error(w, message, status)
			case "build":
				_, _ = io.Copy(io.Discard, r.Body)
			default:
				return false
			}
			return true
		})
		return c.Call("POST /build?t=app %s", contextOf(t, "FROM busybox"))
	}
	buildWhileTagsFail(500, "no space left on device").Refuses(500, "keep the present app:latest", "no space left")
	buildWhileTagsFail(404, "No such image").Is(200)
	e.Resume()
	created().Is(201)
}
