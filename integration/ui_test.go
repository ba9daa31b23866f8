package integration

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"
	"github.com/docker/docker/api/types/swarm"
	"github.com/docker/go-units"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/browser"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
)

var screenshots = flag.String("screenshots", "", "`folder` in which TestPageAtEachSize saves what it sees")

var pageLink = regexp.MustCompile(`(http://\S+)/#(\S+)\n`)

// startUI runs `shoal ui`, and returns it with its first link.
func startUI(t *testing.T, m *rig.Manager) (ui *rig.Process, link string) {
	t.Helper()
	ui = rig.Shoal(t, "ui", "-H", m.Docker.DaemonHost())
	return ui, strings.TrimSpace(pageLink.FindString(ui.AwaitPrinted("\n")))
}

func TestPageNeedsItsLinkAndOnlyReads(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 1)
	id := c.Run("-e PASSWORD=hunter2")
	ui, link := startUI(t, c.Manager)
	origin, ticket, _ := strings.Cut(strings.TrimPrefix(link, "http://"), "/#")
	server := rig.Dial(t, "tcp://"+origin, nil)
	with := func(secret, route string) rig.Answer {
		r := server.Request("%s", route)
		r.Header.Set("Authorization", "Bearer "+secret)
		return server.Send(r)
	}

	server.Call("GET /api/shoal/v1/status").Is(401)
	with(ticket, "GET /api/shoal/v1/status").Is(401)
	with("guess", "POST /session").Is(401)
	pass := with(ticket, "POST /session").Is(200).Body
	with(ticket, "POST /session").Is(401)
	with(pageLink.FindAllStringSubmatch(ui.AwaitPrinted("another browser"), -1)[1][2], "POST /session").Is(200)

	with(pass, "GET /api/shoal/v1/status").Is(200).Has("nodes.0.name", "n1")
	for _, route := range []string{
		"GET /api/containers/" + id + "/json", "GET /api/shoal/v1/store",
		"POST /api/containers/" + id + "/stop", "DELETE /api/shoal/v1/containers/" + id,
	} {
		if status := with(pass, route).Status; status != http.StatusNotFound && status != http.StatusMethodNotAllowed {
			t.Errorf("%s: status %d", route, status)
		}
	}
}

func TestPageShowsMarkupAsText(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	const markup = `<img src=x onerror="document.title='taken'"><b>&amp;</b>`
	engine := rig.NewEngine(t, simengine.Options{Name: "n1", Labels: map[string]string{"rack": markup}})
	name := strings.ReplaceAll(markup, "</b>", "") // no engine takes such a name, but a node can report one
	engine.Distort(simengine.ContainerList, strings.NewReplacer(`"/evil"`, fmt.Sprintf("%q", "/"+name)).Replace)
	rig.Check(t, engine.Preload(simengine.Container{
		Name: "evil", Memory: 4 * units.GiB, Labels: map[string]string{markup: markup, "com.docker.compose.project": markup},
	}))
	c := rig.Manage(t, []*rig.Engine{engine})
	_, link := startUI(t, c.Manager)
	page := browser.Open(t, link)

	page.AwaitText(".block", name)
	page.Click(".node")
	page.AwaitText("#details", "rack = "+markup, name)
	page.Click("#details .row")
	page.AwaitText("#details", name, markup+" = "+markup, "Why here?")
	c.Call(`POST /volumes/create {"Name":"data","Labels":{"x":%q}}`, markup).Is(201)
	page.AwaitText("#events", "volume data")
	page.Type("/<img")
	page.AwaitText("#found", "1 container found", name)
	equal(t, "the title, and the images", page.Eval("[document.title, document.images.length]"), "Shoal,1")
	equal(t, "files from elsewhere",
		page.Eval("performance.getEntriesByType('resource').filter(r => !r.name.startsWith(origin)).length"), "0")
}

func TestPageFollowsTheClusterAndTheKeyboard(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	c := rig.NewGossipCluster(t, 0)
	ui, link := startUI(t, c.Manager)
	page := browser.Open(t, link)
	page.AwaitText("#empty", "No nodes yet")
	joinInTurn(t, c, simengine.Options{Name: "n1"}, simengine.Options{Name: "n2"})
	c.Run("--name big -m 4g -e constraint:node==n2")
	c.Run("--name small -m 1g -e constraint:node==n2")
	rig.InBackground(t, func() rig.Answer {
		return c.TryCreate("--name patient -m 6g -e constraint:node==n2 -l shoal.wait=1h")
	})

	page.AwaitText("#queue", "patient", "memory")
	page.AwaitText("#events", "start", "small", "joined")
	page.Await("4,1", `[...document.querySelectorAll(".block")].map(b => `+
		`Math.round(parseFloat(b.style.width) * parseFloat(b.style.height) * 8.4 / 1e4))`)

	const focused = "document.activeElement.ariaLabel ?? document.activeElement.innerText.split('\\n')[0]"
	page.Type("/" + kb.Tab + kb.Tab + kb.ArrowRight)
	page.Await("n2, Healthy, 2 running", focused)
	page.Type(kb.Enter)
	page.AwaitText("#details", "2 containers", "5 GiB of 8.4 GiB reserved")
	page.Type(kb.Tab + kb.Tab + kb.Enter)
	page.AwaitText("#details", "big", "The strategy, spread, chose n2.", "constraint node==n2")
	page.Type(kb.Escape)
	page.Await("n2, Healthy, 2 running", focused)
	page.Type("/nothing")
	page.AwaitText("#empty", "Nothing matches")

	page.Resize(360, 740)
	page.Reload()
	page.Click(".block")
	page.AwaitText("#details", "Why here?")
	equal(t, "the page's width on a phone", page.Eval("document.documentElement.scrollWidth <= innerWidth"), "true")
	browser.Open(t, link).AwaitText("#trouble", "Each link works once")

	c.Stop()
	page.AwaitText("#trouble", "out of date", "cannot reach a manager")
	c.Start()
	page.AwaitText("#connection", "Live")
	ui.Stop()
	page.AwaitText("#trouble", "shoal ui does not answer")
}

func TestPageAtEachSize(t *testing.T) {
	skipIfShort(t)
	const dense = 151 // the fewest nodes that get the smallest tiles
	for _, size := range []int{3, 50, max(scaled(1000), dense)} {
		t.Run(fmt.Sprint(size), func(t *testing.T) {
			c := busyCluster(t, size)
			_, link := startUI(t, c.Manager)
			page := browser.Open(t, link)
			page.AwaitText("#connection", "Live")
			page.Resize(1024, 600) // too small to show the last of them
			page.Reload()
			page.Await(fmt.Sprint(size), `document.querySelectorAll(".node").length`)
			page.Await("true", `document.querySelector(".block") !== null`)
			lastIsDrawn := `document.querySelector(".node:last-child .block") !== null`
			if size >= dense {
				equal(t, "containers drawn out of view", page.Eval("%s", lastIsDrawn), "false")
			}
			page.AwaitText("#queue", "train")
			saveScreenshots(page, size)
			page.Eval(`document.querySelector(".node:last-child").scrollIntoView()`)
			page.Await("true", lastIsDrawn)
			if size > 3 {
				page.Click("#totals .alarm")
				page.Await("n21", `[...document.querySelectorAll(".node b")].map(name => name.innerText)`)
			}
		})
	}
}

func saveScreenshots(page *browser.Page, size int) {
	if *screenshots == "" {
		return
	}
	save := func(name string) { page.Screenshot(filepath.Join(*screenshots, fmt.Sprintf("%d-%s.png", size, name))) }
	page.Resize(1440, 860)
	page.Prefer("dark")
	save("dark")
	page.Prefer("light")
	page.Click(`.block[title^="search-"]`)
	page.AwaitText("#details", "Why here?")
	save("light")
	page.Resize(390, 800)
	save("phone-details")
	page.Type(kb.Escape)
	save("phone")
}

// busyCluster has nodes that are filled at random, a few that are out of order, and a create that waits.
func busyCluster(t *testing.T, size int) *rig.Cluster {
	random := rand.New(rand.NewPCG(1, uint64(size)))
	services := []string{"web", "api", "db", "cache", "worker", "ci", "proxy"}
	engines := rig.NewEngines(t, size, simengine.Options{
		CPUs: 16, Memory: 32 * units.GiB, Labels: map[string]string{"zone": "eu"},
	})
	for i, engine := range engines {
		for j := range 6 + random.IntN(12) {
			service := services[random.IntN(len(services))]
			rig.Check(t, engine.Preload(simengine.Container{
				Name: fmt.Sprintf("%s-%d", service, 20*i+j), Memory: []int64{0, 1, 1, 2, 4, 6}[random.IntN(6)] * units.GiB / 2,
				Labels: map[string]string{"com.docker.compose.project": service},
			}))
		}
	}
	c := rig.Manage(t, engines)
	for i := range 3 {
		c.Run("--name search-%d -m 6g --cpus 4 -e constraint:node==/^n[123]$/", i+1)
	}
	rig.InBackground(t, func() rig.Answer {
		return c.TryCreate("--name train -m 28g -e constraint:node==n1 -l shoal.wait=1h")
	})
	if size > 3 {
		setNodeSpec(t, c.Manager, "n12", swarm.NodeAvailabilityPause, nil)
		engines[20].StopListening()
		await.Equal(t, "the state of n21", rig.Unhealthy, func() string {
			return c.Call("GET /shoal/v1/status").Get("nodes.20.state")
		})
	}
	return c
}
