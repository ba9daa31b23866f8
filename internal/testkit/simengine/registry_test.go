package simengine_test

import (
	"testing"

	"github.com/docker/docker/api/types/registry"

	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
)

const (
	pullApp    = "POST /images/create?fromImage=docker.io/library/app&tag=1"
	lastStatus = "..#.status|@reverse|0"
)

func TestPullDownloadsOnlyWhatIsNew(t *testing.T) {
	hub := simengine.NewRegistry("app:1")
	engine, s := serve(t, simengine.Options{Registry: hub})
	s.call("POST /images/create?fromImage=absent").refuses(404, "manifest for absent:latest not found")
	s.call(pullApp).has(lastStatus, "Status: Downloaded newer image for app:1")
	s.call(pullApp).has(lastStatus, "Status: Image is up to date for app:1")
	first := engine.Images()["app:1"]
	s.call("GET /images/"+s.call("GET /images/app:1/json").get("RepoDigests.0")+"/json").has("Id", first)

	hub.Publish("app:1")
	s.call(pullApp).has(lastStatus, "Status: Downloaded newer image for app:1")
	if engine.Images()["app:1"] == first {
		t.Error("the tag has not moved")
	}
	if got := hub.Downloads(); got != 2 {
		t.Errorf("%d downloads, want 2", got)
	}
}

func TestStalledPullEndsOnResume(t *testing.T) {
	hub := simengine.NewRegistry("app:1")
	resume := hub.Stall("app:1")
	_, s := serve(t, simengine.Options{Registry: hub})
	pull := s.open(pullApp)
	await.Equal(t, "downloads", 1, hub.Downloads)
	s.call("GET /images/app:1/json").is(404)

	resume()
	s.read(pull).has(lastStatus, "Status: Downloaded newer image for app:1")
	s.call("GET /images/app:1/json").is(200)
}

func TestPrivateImageNeedsItsPassword(t *testing.T) {
	hub := simengine.NewRegistry("app:1")
	hub.RequirePassword("app:1", "ann", "right")
	_, s := serve(t, simengine.Options{Registry: hub})
	pullWith := func(password string) answer {
		auth, err := registry.EncodeAuthConfig(registry.AuthConfig{Username: "ann", Password: password})
		check(t, err)
		request := s.request(pullApp)
		request.Header.Set(registry.AuthHeader, auth)
		response, err := s.send(request)
		check(t, err)
		defer response.Body.Close()
		return s.read(response)
	}
	s.call(pullApp).refuses(500, "no basic auth credentials")
	pullWith("wrong").refuses(500, "unauthorized")
	pullWith("right").is(200)
}

func TestPullByDigestSetsNoTag(t *testing.T) {
	hub := simengine.NewRegistry("app:1")
	_, first := serve(t, simengine.Options{Registry: hub})
	first.call(pullApp).is(200)
	pulled := first.call("GET /images/app:1/json")
	digest := pulled.get("RepoDigests.0")
	hub.Publish("app:1")

	_, second := serve(t, simengine.Options{Registry: hub})
	second.call("POST /images/create?fromImage="+digest).has(lastStatus, "Status: Downloaded newer image for "+digest)
	second.call("GET /images/"+digest+"/json").has("Id", pulled.get("Id")).has("RepoTags", "[]")
}
