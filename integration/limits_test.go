package integration

import (
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/wire/limit"
)

// repeated joins count copies of a format with commas, each with its number from 1 for any #.
func repeated(format string, count int) string {
	parts := make([]string, count)
	for i := range parts {
		parts[i] = strings.ReplaceAll(format, "#", fmt.Sprint(i+1))
	}
	return strings.Join(parts, ",")
}

func explain(members string) string {
	return `POST /shoal/v1/explain {"Image":"busybox",` + members + "}"
}

// bounded has, for each thing that a request can have many of, its limit and a request with n.
var bounded = map[string]struct {
	most    int
	request func(n int) string
}{
	"nested": {
		limit.Depth - 1, func(n int) string { return explain(`"X":` + strings.Repeat("[", n) + strings.Repeat("]", n)) },
	},
	"members": {limit.Members, func(n int) string { return explain(`"Env":[` + repeated(`"#"`, n) + "]") }},
	"labels":  {limit.Labels - 1, func(n int) string { return explain(`"Labels":{` + repeated(`"#":""`, n) + "}") }},
	"expressions": {
		limit.Expressions, func(n int) string { return explain(`"Env":[` + repeated(`"affinity:a#!=~/x+/"`, n) + "]") },
	},
	"bytes": {limit.ExpressionBytes, func(n int) string {
		return explain(`"Env":["constraint:a!=` + strings.Repeat("*", n-len("a!=")) + `"]`)
	}},
	"regular expression": {
		limit.RegexpSize - 1, func(n int) string {
			return explain(`"Env":["constraint:a!=/` + strings.Repeat(".", n) + `/"]`)
		},
	},
	"spread": {
		limit.SpreadKeys, func(n int) string { return explain(`"Labels":{"shoal.spread":"` + repeated("k#", n) + `"}`) },
	},
	"mounts": {limit.Mounts, func(n int) string {
		return explain(`"HostConfig":{"Mounts":[` + repeated(`{"Type":"volume","Source":"n1/v#","Target":"/#"}`, n) + "]}")
	}},
	"networks": {limit.Networks, func(n int) string {
		return explain(`"NetworkingConfig":{"EndpointsConfig":{` + repeated(`"net#":{}`, n) + "}}")
	}},
	"links": {
		limit.Dependencies, func(n int) string {
			return explain(`"HostConfig":{"Links":[` + repeated(`"n1/db:db#"`, n) + "]}")
		},
	},
	"device": {limit.Devices, func(n int) string {
		return explain(`"HostConfig":{"DeviceRequests":[` + repeated(`{"Driver":"d#"}`, n) + "]}")
	}},
	"range": {
		limit.SharedPorts, func(n int) string { return published(repeated(`"#/tcp":[{"HostPort":"2000-3000"}]`, n)) },
	},
	"one host port": {
		limit.SharedPorts, func(n int) string {
			return published(repeated(`"#/tcp":[{"HostIp":"fd00::#","HostPort":"80"}]`, n))
		},
	},
	"filters": {limit.FilterValues, func(n int) string {
		return "GET /containers/json?filters=" + url.QueryEscape(`{"name":[`+repeated(`"^c#$"`, n)+"]}")
	}},
}

func published(bindings string) string {
	return explain(`"HostConfig":{"PortBindings":{` + bindings + "}}")
}

// It runs alone, since its large bodies stall the process under the race detector.
func TestOneTooManyIsRefusedWithTheLimit(t *testing.T) {
	c := rig.NewCluster(t, 2)
	c.Run("--name db -e constraint:node==n1")
	for things, b := range bounded {
		c.Call("%s", b.request(b.most)).Is(http.StatusOK)
		c.Call("%s", b.request(b.most+1)).Refuses(http.StatusBadRequest, things)
	}
	c.Call("%s", explain(`"X":"`+strings.Repeat("x", limit.BodyBytes)+`"`)).
		Refuses(http.StatusRequestEntityTooLarge, "16 MiB")
	c.Call("%s", explain(`"Env":["constraint:a==/`+strings.Repeat("a{1000}", 30)+`/"]`)).
		Refuses(http.StatusBadRequest, "regular expression")
	c.Call("%s", explain(`"Env":[`+repeated(`"constraint:a!=/#a{1000}/"`, 30)+"]")).
		Refuses(http.StatusBadRequest, "regular expression")
	large := `"Labels":{"x":"` + strings.Repeat("x", limit.StoredBytes) + `"}`
	for _, request := range []string{
		"POST /volumes/create {" + large + "}", "POST /networks/create {" + large + "}",
		"POST /nodes/n1/update?version=0 {" + large + "}",
		explain(large + `,"Env":["reschedule:on-node-failure"]`),
	} {
		c.Call("%s", request).Refuses(http.StatusBadRequest, "stored")
	}
	c.TryCreate("--name %s", strings.Repeat("x", limit.NameBytes+1)).Refuses(http.StatusBadRequest, "name")
	c.Call("GET /images/get?%s", strings.Repeat("names=busybox&", limit.SavedImages+1)).
		Refuses(http.StatusBadRequest, "images")
	c.Call("POST /build?buildargs=%s", url.QueryEscape("{"+repeated(`"constraint:a#!":"b"`, 20_000)+"}")).
		Refuses(http.StatusBadRequest, "expressions")
	c.Call("GET /volumes?filters=%s", url.QueryEscape(`{"name":[`+repeated(`"#a{1000}"`, 30)+"]}")).
		Refuses(http.StatusBadRequest, "regular expression")
}

// It counts what the whole process allocates, so it does not run beside others.
func TestTenTimesTheInputAllocatesAboutTenTimesAsMuch(t *testing.T) {
	c := rig.NewCluster(t, 2)
	c.Run("--name db -e constraint:node==n1")
	allocated := func(request string) uint64 {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		c.Call("%s", request).Is(http.StatusOK)
		runtime.ReadMemStats(&after)
		return after.TotalAlloc - before.TotalAlloc
	}
	for things, b := range bounded {
		few, many := b.request(b.most/10), b.request(b.most)
		await.NoError(t, func() error { // a try that the background disturbs is repeated
			if small, large := allocated(few), allocated(many); large > 20*small {
				return fmt.Errorf("%s: %d bytes for a tenth of the limit, and %d at the limit", things, small, large)
			}
			return nil
		})
	}
}

func TestClientThatLeaksConnectionsIsRefusedAndOthersAreNot(t *testing.T) {
	t.Parallel()
	c := rig.NewGossipCluster(t, 1, "--max-connections", "12")
	c.Run("--name web -i busybox cat")
	ada := c.NewContext("ada")
	attached := ada.Hijack(rig.WithUpgrade, "POST /containers/web/attach?stream=1&stdin=1&stdout=1")
	var streams []*rig.Stream
	for range 11 {
		streams = append(streams, ada.Open("GET /events"))
	}
	ada.Call("GET /_ping").Refuses(http.StatusTooManyRequests, "--max-connections")
	c.NewContext("bob").Call("GET /_ping").Is(http.StatusOK)

	for _, end := range []func(){streams[0].Close, func() { attached.Converse("") }} {
		ada.Call("GET /_ping").Is(http.StatusTooManyRequests)
		end()
		await.Equal(t, "a ping once one has ended", http.StatusOK, func() int { return ada.StatusOf("GET /_ping") })
		ada.Open("GET /events") // on the ping's connection
	}
}

// withObjects makes what the routes of routesWithBodies name, all of it called xx.
func withObjects(c *rig.Cluster) {
	c.Call("POST /images/busybox/tag?repo=xx").Is(http.StatusCreated)
	c.Call(`POST /networks/create {"Name":"xx"}`).Is(http.StatusCreated)
	c.Call(`POST /volumes/create {"Name":"xx"}`).Is(http.StatusCreated)
	c.Run("--name xx")
}

func routesWithBodies(t *testing.T) (routes []string) {
	for _, route := range servedRoutes(t) {
		// These would take away what the others need, or wait for a container to end.
		if (strings.HasPrefix(route, "POST") || strings.HasPrefix(route, "PUT")) &&
			!regexp.MustCompile(`/(stop|kill|pause|unpause|prune|wait|attach)$`).MatchString(route) {
			routes = append(routes, strings.Replace(route, "/x/", "/xx/", 1))
		}
	}
	return routes
}

func TestBrokenBodiesGetAnAnswerOnEveryRoute(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 2)
	withObjects(c)
	for _, route := range routesWithBodies(t) {
		for _, body := range []string{
			`{"Image":"busybox","Name":"`, "null", "[null]", `"x"`, "{}", `{"Name":1,"Container":[],"Labels":7}`, "\x00",
		} {
			// An engine answers a broken archive with 500.
			takesTar := strings.HasSuffix(route, "/load") || strings.HasSuffix(route, "/archive")
			answer := c.Call("%s %s", route, body)
			if answer.Status == 0 || answer.Status == http.StatusInternalServerError && !takesTar {
				t.Errorf("%s with %q: %s", route, body, answer.Body)
			}
		}
	}
	if strings.Contains(c.Log(), "panic") {
		t.Error("the manager panicked")
	}
}

func TestStalledUploadsHoldUpNobody(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 1)
	withObjects(c)
	for _, route := range routesWithBodies(t) {
		body, upload := io.Pipe()
		r := c.Request("%s?name=xx&t=xx&repo=xx&path=/ {}", route)
		r.Body, r.GetBody, r.ContentLength = body, nil, -1
		rig.InBackground(t, func() rig.Answer { return c.Send(r) })
		t.Cleanup(func() { _ = upload.Close() })
		_, _ = io.WriteString(upload, "{") // a route that reads no body may have answered
	}

	c.Call("POST /images/busybox/tag?repo=xx").Is(http.StatusCreated)
	c.Call("GET /images/busybox:latest/get").Is(http.StatusOK)
	c.Run("--name other -v xx:/x --network xx xx sleep infinity")
	c.Call(`POST /containers/xx/update {"Memory":1073741824}`).Is(http.StatusOK)
	c.Call("POST /containers/xx/stop").Is(http.StatusNoContent)
	c.Remove("xx")
	c.Call("POST /images/prune").Is(http.StatusOK)
}
