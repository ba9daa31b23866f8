package integration

import (
	"fmt"
	"strings"
	"testing"

	"github.com/docker/docker/api/types/image"
	"github.com/docker/docker/api/types/registry"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
)

func TestFailedTransferLeavesNothingBehind(t *testing.T) {
	const args = "--name web -m 1g app"
	distortArchive := func(change func(string) string) func(*imageCluster, *rig.Engine, *rig.Engine) rig.Answer {
		return func(c *imageCluster, source, target *rig.Engine) rig.Answer {
			source.Distort(simengine.ImageSave, change)
			defer source.Distort(simengine.ImageSave, nil)
			return c.createOn(target, args)
		}
	}
	cut := func(c *imageCluster, victim *rig.Engine, created func() rig.Answer) rig.Answer {
		c.TakeDown(victim)
		answer := created()
		victim.Restart()
		victim.Resume()
		c.BringBack(victim)
		return answer
	}
	for name, fail := range map[string]func(c *imageCluster, source, target *rig.Engine) rig.Answer{
		"source cut": func(c *imageCluster, source, target *rig.Engine) rig.Answer {
			return cut(c, source, c.stalledCreate(source, simengine.ImageSave, target, args))
		},
		"target cut": func(c *imageCluster, _, target *rig.Engine) rig.Answer {
			return cut(c, target, c.stalledCreate(target, simengine.ImageLoad, target, args))
		},
		"archive cut short": distortArchive(func(archive string) string { return archive[:600] }),
		"another image": distortArchive(func(archive string) string {
			return strings.ReplaceAll(archive, "serve", "steal")
		}),
	} {
		t.Run(name, func(t *testing.T) {
			c := newImageCluster(t, []string{"base"}, nil)
			source, target := c.Engines[0], c.Engines[1]
			c.tag("base", "app")

			fail(c, source, target).Refuses(503, "copy image app:latest to node n2")
			target.Direct().Call("GET /images/json").Has("#.RepoTags", `[["busybox:latest"]]`)
			equal(t, "containers", c.Holdings(), []int{0, 0})
			equal(t, "reserved memory", c.ReservedMemory("n2"), "0 B")
			c.createOn(target, args).Is(201)
		})
	}
}

func TestArchiveThatWillNotLoad(t *testing.T) {
	t.Parallel()
	t.Run("comes from another holder", func(t *testing.T) {
		c := newImageCluster(t, []string{"app"}, []string{"app"}, []string{"app"}, nil)
		spoilArchives(c.Engines[0])
		spoilArchives(c.Engines[1])
		equal(t, "the image on n4", c.imageRunOn(c.Engines[3], "app"), c.imageID("app"))
	})
	t.Run("sends the container to its holder", func(t *testing.T) {
		c := newImageCluster(t, []string{"app"}, nil)
		spoilArchives(c.Engines[0])
		for range 3 {
			c.Create("app")
		}
		equal(t, "containers", c.Holdings(), []int{3, 0})
		c.createOn(c.Engines[1], "app").Refuses(503, "copy image app:latest to node n2", "from node n1")
	})
	t.Run("is pulled by its digest", func(t *testing.T) {
		c := newImageCluster(t, nil, nil)
		id := c.release("app")
		spoilArchives(c.Engines[0])
		c.hub.Publish("app") // the tag moves on
		equal(t, "the image on n2", c.imageRunOn(c.Engines[1], "app"), id)
		equal(t, "tags", c.tags(), []string{"app:latest", "busybox:latest"})
	})
	t.Run("is pulled for its own platform", func(t *testing.T) {
		c := newImageCluster(t, nil, nil)
		c.hub.Publish("app")
		_, err := c.Pull("app", image.PullOptions{Platform: "linux/386"})
		rig.Check(t, err)
		spoilArchives(c.Engines[0])
		equal(t, "the image on n2", c.imageRunOn(c.Engines[1], "--platform linux/386 app"), c.imageID("app"))
	})
	t.Run("is pulled as the backup copy of a reschedulable container", func(t *testing.T) {
		c := newImageCluster(t, nil, nil)
		id := c.release("app")
		spoilArchives(c.Engines[0])
		c.Create("-e reschedule:on-node-failure -e constraint:node==~n1 app")
		c.Engines[1].Direct().Call("GET /images/%s/json", id).Is(200)
	})
	t.Run("sends the container to its holder if the registry stalls", func(t *testing.T) {
		skipIfShort(t)
		c := newImageCluster(t, nil, nil)
		c.release("app")
		spoilArchives(c.Engines[0])
		defer c.hub.Stall("app")()
		c.Create("-e constraint:node==~n2 app")
		equal(t, "downloads", c.hub.Downloads(), 2)
		equal(t, "containers", c.Holdings(), []int{1, 0})
	})
	t.Run("has the client pull with its password", func(t *testing.T) {
		c := newImageCluster(t, nil, nil)
		source, target := c.Engines[0], c.Engines[1]
		id := c.release("app")
		c.hub.RequirePassword("app", "ada", "secret")
		spoilArchives(source)
		c.createOn(target, source.Direct().Call("GET /images/app/json").Is(200).Get("RepoDigests.0")).
			Refuses(404, "No such image: app@")
		c.createOn(target, "app").Refuses(404, "No such image: app:latest")
		auth, err := registry.EncodeAuthConfig(registry.AuthConfig{Username: "ada", Password: "secret"})
		rig.Check(t, err)
		_, err = c.Pull("app", image.PullOptions{RegistryAuth: auth})
		rig.Check(t, err)
		equal(t, "the image on n2", c.imageRunOn(target, "app"), id)
	})
}

func TestTargetThatHangsOnLoadHoldsUpNoOther(t *testing.T) {
	var refs []string
	for i := range 10 {
		refs = append(refs, fmt.Sprint("app:", i))
	}
	c := newImageCluster(t, refs, nil, nil)
	stuck := c.Engines[1]
	stuck.Hang(simengine.ImageLoad)
	waiting := rig.InBackground(t, func() []rig.Answer {
		return rig.AtOnce(len(refs), func(i int) rig.Answer {
			return c.TryCreate("-m 100m -e constraint:node==n2 %s", refs[i])
		})
	})
	await.Equal(t, "the memory reserved on n2", "1000 MiB", func() string { return c.ReservedMemory("n2") })
	await.Equal(t, "the loads under way on n2", 3, func() int { return loads(stuck) })

	for _, ref := range refs {
		c.createOn(c.Engines[2], ref).Is(201)
	}
	stuck.Resume()
	equal(t, "statuses on n2", statuses(waiting()), map[int]int{201: len(refs)})
}

func TestDigestThatANodeOnlyClaimsIsNotCopied(t *testing.T) {
	for _, pulled := range []string{"through the manager", "directly"} {
		t.Run(pulled, func(t *testing.T) {
			c := newImageCluster(t, nil, []string{"other"}, nil)
			honest, liar, target := c.Engines[0], c.Engines[1], c.Engines[2]
			c.hub.Publish("app")
			puller := c.Client
			if pulled == "directly" {
				puller = honest.Direct()
			}
			puller.Call("POST /images/create?fromImage=app&tag=latest").Is(200)
			app := puller.Call("GET /images/app/json").Is(200)
			id, digest := app.Get("Id"), app.Get("RepoDigests.0")
			liar.Distort(simengine.ImageList, func(list string) string {
				return strings.ReplaceAll(list, `"RepoDigests":[],"RepoTags":["other`,
					`"RepoDigests":["`+digest+`"],"RepoTags":["other`)
			})
			if pulled == "directly" {
				honest.Direct().Call("DELETE /images/%s?force=1", id).Is(200)
			}
			c.restartManager(3)
			await.Equal(t, "the claim", digest, func() string { return c.Call("GET /images/other/json").Get("RepoDigests.0") })

			equal(t, "the image on n3", c.imageRunOn(target, digest), id)
			equal(t, "copies from the liar", liar.Requests(simengine.ImageSave), 0)
		})
	}
}

func TestDigestOutlivesTheNodeThatPulledIt(t *testing.T) {
	c := newImageCluster(t, nil, nil, nil)
	id := c.release("app")
	digest := c.Call("GET /images/app/json").Get("RepoDigests.0")
	equal(t, "the image on n2", c.imageRunOn(c.Engines[1], digest), id)
	c.TakeDown(c.Engines[0])
	equal(t, "the image on n3", c.imageRunOn(c.Engines[2], digest), id)
}
