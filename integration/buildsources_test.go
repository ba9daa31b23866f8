package integration

import (
	"archive/tar"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
)

// contextOf returns a build context in which much follows the Dockerfile.
func contextOf(t *testing.T, dockerfile string) string {
	t.Helper()
	var context strings.Builder
	archive := tar.NewWriter(&context)
	for _, file := range [][2]string{{"Dockerfile", dockerfile}, {"data", strings.Repeat("0123456789abcdef", 1<<16)}} {
		rig.Check(t, archive.WriteHeader(&tar.Header{Name: file[0], Size: int64(len(file[1]))}))
		_, err := archive.Write([]byte(file[1]))
		rig.Check(t, err)
	}
	rig.Check(t, archive.Close())
	return context.String()
}

func TestBuildFromTheImageOfADownNodeIsRefused(t *testing.T) {
	t.Parallel()
	engines := rig.NewEngines(t, 2, simengine.Options{})
	engines[0].PreloadImages("app:1")
	c := rig.Manage(t, engines)
	c.Call("POST /images/app:1/tag?repo=base&tag=1").Is(201)
	c.Engines[0].StopListening()
	c.AwaitHealthy(1)
	digestUploads(c.Engines)

	from := contextOf(t, "ARG TAG=2\nFROM base:$TAG\n")
	args := url.QueryEscape(`{"TAG":"1"}`)
	c.Call("POST /build?buildargs=%s %s", args, from).Refuses(503, "base:1", "n1")
	c.Call("POST /build?buildargs=%s&pull=1 %s", args, from).Is(200)
	c.Call("POST /build %s", from).Is(200).Has("digest", fmt.Sprintf("%x", sha256.Sum256([]byte(from))))

	// For a remote context, only the build's progress output shows what it is built from.
	const built = `{"stream":"Step 1"}` + "\n" + `{"aux":{"ID":"sha256:built"}}` + "\n"
	c.Engines[1].Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		base := r.URL.Query().Get("remote")
		if base != "" && !r.URL.Query().Has("q") && r.URL.Path >= "/v1.30" { // Before that, an engine sends no ID.
			_, _ = fmt.Fprintf(w, `{"status":"Pulling from library/%s","id":"1"}`+"\n%s", base, built)
		}
		return base != ""
	})
	c.Call("POST /build?remote=base").Refuses(503, "base:1", "n1")
	c.Call("POST /build?remote=base&q=1").Refuses(503, "base:1", "n1")
	mentions(t, "the output", c.Call("POST /build?remote=other").Is(200).Body, "Step 1")
	c.Call("POST /build?remote=other&q=1").Is(200).Has("stream", "sha256:built\n")
	c.Call("POST /v1.24/build?remote=other&q=1").Is(200).Has("stream", "sha256:built\n")
}
