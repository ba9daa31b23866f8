package simengine_test

import (
	"encoding/json"
	"fmt"
	"io"
	"testing"

	"github.com/docker/docker/api/types/container"
	"github.com/google/go-cmp/cmp"

	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestHungRouteIsCarriedOutOnResume(t *testing.T) {
	engine, s := serve(t, simengine.Options{})
	engine.Hang(simengine.ContainerCreate)
	create, answered := s.request("POST /containers/create", busybox()), make(chan error)
	go func() {
		response, err := s.send(create)
		if err == nil {
			err = response.Body.Close()
		}
		answered <- err
	}()
	await.Equal(t, "creates received", 1, func() int { return engine.Requests(simengine.ContainerCreate) })
	s.call("GET /containers/json?all=1").has("#", "0")

	engine.Resume()
	check(t, <-answered)
	s.call("GET /containers/json?all=1").has("#", "1")
}

func TestDroppedEventsLeaveNoTrace(t *testing.T) {
	engine, s := serve(t, simengine.Options{})
	engine.DropEvents(true)
	s.create("unseen")
	engine.DropEvents(false)
	s.create("seen")
	s.call("GET /events?until="+now()).has("..#.Actor.Attributes.name", `["seen"]`)
}

func TestHistoryKeepsTheLast256Events(t *testing.T) {
	_, s := serve(t, simengine.Options{})
	for i := range 300 {
		s.create(fmt.Sprint("c", i))
	}
	s.call("GET /events?until="+now()).has("..#", "256").has("..0.Actor.Attributes.name", "c44")
}

func TestEventsLoseTheirOldFieldsAt152(t *testing.T) {
	_, s := serve(t, simengine.Options{APIVersion: "1.52"})
	s.create("new")
	s.call("GET /v1.51/events?until="+now()).has("status", "create")
	s.call("GET /v1.52/events?until="+now()).has("status", "").has("Action", "create")
}

func TestRestart(t *testing.T) {
	engine, s := serve(t, simengine.Options{})
	s.run("plain", sleeper)
	s.run("phoenix", sleeper, `"HostConfig":{"RestartPolicy":{"Name":"always"}}`)
	streams := []string{"GET /events", "POST /containers/plain/wait", "GET /containers/plain/logs?follow=1&stdout=1"}
	var bodies []io.Reader
	for _, line := range streams {
		bodies = append(bodies, s.open(line).Body)
	}
	await.Equal(t, "open streams", len(streams), engine.OpenStreams)

	engine.Restart()
	for i, body := range bodies {
		if data, err := io.ReadAll(body); err == nil || len(data) > 0 {
			t.Errorf("%s ended with %q and error %v, want it cut", streams[i], data, err)
		}
	}
	await.Equal(t, "open streams", 0, engine.OpenStreams)
	s.call("GET /containers/json?all=1").has("#.State", `["running","exited"]`)
	s.call("GET /events?until="+now()).has("..#.Action", `["connect","start"]`)
}

func TestLostCreateAnswerLeavesItsContainer(t *testing.T) {
	engine, s := serve(t, simengine.Options{})
	engine.LoseNextCreateAnswer()
	if response, err := s.send(s.request("POST /containers/create?name=lost", busybox())); err == nil {
		t.Fatalf("create was answered with %s", response.Status)
	}
	s.inspect("lost")
	s.create("answered")
}

func TestUnknownFieldsSurvive(t *testing.T) {
	const beyondFloat = "9007199254740993"
	engine, s := serve(t, simengine.Options{})
	engine.InventField("Future", json.RawMessage(beyondFloat))
	s.create("odd", `"Novel":`+beyondFloat, `"HostConfig":{"Novel":`+beyondFloat+`}`)
	s.call("POST /containers/odd/update", `{"CpuShares":2}`).is(200)
	s.inspect("odd").has("Config.Novel", beyondFloat).has("HostConfig.Novel", beyondFloat).has("Future", beyondFloat)
	s.call("GET /containers/json?all=1").has("0.Future", beyondFloat)
}

func TestPreloadedContainersCanBeControlled(t *testing.T) {
	engine, s := serve(t, simengine.Options{NoImages: true})
	engine.PreloadImages("app:1")
	check(t, engine.Preload(
		simengine.Container{Name: "done", Image: "app:1", State: container.StateExited},
		simengine.Container{Name: "puppet", Image: "app:1"},
	))
	s.call("GET /events?until=" + now()).says("")

	logs := s.open("GET /containers/puppet/logs?follow=1&stdout=1")
	check(t, engine.SetHealth("puppet", container.Healthy))
	s.inspect("puppet").has("State.Health.Status", "healthy")
	check(t, engine.Print("puppet", "bye\n"))
	check(t, engine.Exit("puppet", 7))
	s.read(logs).prints("bye\n", "")
	s.inspect("puppet").has("State.ExitCode", "7")
	if err := engine.Exit("done", 1); err == nil {
		t.Error("a stopped container exited again")
	}
}

func TestEngineReportsWhatItHolds(t *testing.T) {
	engine, s := serve(t, simengine.Options{})
	s.call("POST /networks/create", `{"Name":"back"}`).is(201)
	id := s.create("web", `"Labels":{"a":"b"}`, `"HostConfig":{"Memory":67108864,"Binds":["data:/data"]}`)

	containers := []simengine.Container{
		{
			ID: id, Name: "web", Image: "busybox", Labels: map[string]string{"a": "b"},
			Memory: 64 << 20, State: container.StateCreated,
		},
	}
	diff := cmp.Diff(containers, engine.Containers()) +
		cmp.Diff([]string{"data"}, engine.Volumes()) +
		cmp.Diff([]string{"back", "bridge", "host", "none"}, engine.Networks()) +
		cmp.Diff(map[string]string{simengine.Busybox: s.inspect("web").get("Image")}, engine.Images())
	if diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestShellOnATerminal(t *testing.T) {
	_, s := serve(t, simengine.Options{})
	s.run("host", sleeper)
	exec := s.call("POST /containers/host/exec",
		`{"Tty":true,"AttachStdin":true,"AttachStdout":true,"Cmd":["sh"]}`).get("Id")
	s.hijack(true, "POST /exec/"+exec+"/start", `{"Tty":true}`).converse("echo hi\r").says("/ # echo hi\r\nhi\r\n/ # ")
}

func TestRestartBringsBackAStoppedContainerThatIsAlwaysToRun(t *testing.T) {
	engine, s := serve(t, simengine.Options{})
	const always = `"HostConfig":{"RestartPolicy":{"Name":"always"}}`
	s.create("new", sleeper, always)
	for _, name := range []string{"always", "updated"} {
		s.run(name, sleeper, always)
		s.call("POST /containers/" + name + "/stop").is(204)
	}
	s.call("POST /containers/updated/update", `{"RestartPolicy":{"Name":"no"}}`).is(200)
	engine.Restart()
	s.call("GET /containers/json").has("#.Names.0", `["/always"]`)
}
