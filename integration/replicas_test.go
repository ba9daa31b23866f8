package integration

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/docker/docker/api/types/events"
	"github.com/docker/docker/api/types/image"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
)

// digestUploads makes the engines answer a build or an archive with their name and the
// digest of what they were sent. A build's answer begins before its upload has ended.
func digestUploads(engines []*rig.Engine) {
	for _, e := range engines {
		e.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
			isBuild := strings.HasSuffix(r.URL.Path, "/build")
			if !isBuild && r.Method != http.MethodPut {
				return false
			}
			if isBuild {
				_ = http.NewResponseController(w).EnableFullDuplex()
				_ = http.NewResponseController(w).Flush()
			}
			digest := sha256.New()
			_, _ = io.Copy(digest, r.Body)
			_, _ = fmt.Fprintf(w, `{"node":%q,"digest":"%x"}`+"\n", e.Name(), digest.Sum(nil))
			return true
		})
	}
}

func TestAnyManagerServesAnyRequest(t *testing.T) {
	t.Parallel()
	hub := simengine.NewRegistry("app:1")
	c := &rig.Cluster{Manager: rig.NewManager(t), Engines: rig.NewEngines(t, 2, simengine.Options{Registry: hub})}
	c.Start()
	for _, e := range c.Engines {
		rig.Join(t, c.JoinURL(), e)
	}
	c.AddManagers(2)
	c.AwaitHealthy(2)
	c.Run("--name host -e constraint:node==n1")
	digestUploads(c.Engines)

	// Each subtest gets clients of two replicas.
	run := func(name string, test func(t *testing.T, a, b *rig.Client)) {
		t.Run(name, func(t *testing.T) {
			_, replicas := c.Roles()
			test(t, replicas[0].In(t), replicas[1].In(t))
		})
	}

	run("own writes", func(t *testing.T, a, b *rig.Client) {
		for range 10 {
			a.Create("--name mine")
			equal(t, "the list after a create", b.Names("name=mine"), "mine")
			b.Remove("mine")
			equal(t, "the list after a removal", a.Names("name=mine"), "")
		}
	})
	run("one name", func(t *testing.T, a, b *rig.Client) {
		answers := rig.AtOnce(20, func(i int) rig.Answer { return []*rig.Client{a, b}[i%2].TryCreate("--name contested") })
		equal(t, "the statuses", statuses(answers), map[int]int{201: 1, 409: 19})
	})
	run("errors and versions", func(_ *testing.T, a, _ *rig.Client) {
		a.Call("GET /v1.41/containers/absent/json").Refuses(404, "No such container")
		a.Call("POST /containers/absent/attach?stream=1").Refuses(404, "No such container")
	})
	run("run", func(t *testing.T, a, _ *rig.Client) {
		input := strings.Repeat("0123456789abcdef", 1<<14)
		stdout, code := a.RunAttached(input, "-i --rm busybox sh -c 'cat; exit 3'") // needs the head of wait at once
		equal(t, "the output's being whole", stdout == input, true)
		equal(t, "the exit code", code, "3")
	})
	run("raw streams", func(t *testing.T, a, b *rig.Client) {
		for upgrade, status := range map[bool]int{rig.WithUpgrade: 101, rig.WithoutUpgrade: 200} {
			exec := a.Call(`POST /containers/host/exec {"Cmd":["cat"],"AttachStdin":true,"AttachStdout":true}`).Is(201).Get("Id")
			equal(t, "exec", b.Hijack(upgrade, "POST /exec/%s/start {}", exec).Converse("hi\n").Is(status).Stdout(), "hi\n")
			attached := b.Hijack(upgrade, "POST /containers/%s/attach?stream=1&stdin=1&stdout=1", a.Run("-i busybox cat"))
			equal(t, "attach", attached.Converse("hi\n").Is(status).Stdout(), "hi\n")
		}
	})
	run("logs and events", func(t *testing.T, a, b *rig.Client) {
		const frameHeader, line = 8, "news\n"
		logs, live := a.Open("GET /containers/host/logs?follow=1&stdout=1"), a.Events("event=create", "container=told")
		rig.Check(t, c.Engines[0].Print("host", line))
		equal(t, "the log", logs.Next(frameHeader + len(line))[frameHeader:], line)
		b.Create("--name told")
		equal(t, "the event", live.Next().Action, events.ActionCreate)
	})
	run("uploads", func(_ *testing.T, a, _ *rig.Client) {
		upload := strings.Repeat("0123456789abcdef", 1<<19)
		for _, route := range []string{"PUT /containers/host/archive?path=/", "POST /build"} {
			for _, length := range []int64{int64(len(upload)), -1} {
				request := a.Request("%s %s", route, upload)
				request.ContentLength = length
				a.Send(request).Is(200).Has("digest", fmt.Sprintf("%x", sha256.Sum256([]byte(upload))))
			}
		}
	})
	run("pull", func(t *testing.T, a, b *rig.Client) {
		resume := hub.Stall("app:1")
		pull := a.Open("POST /images/create?fromImage=app&tag=1")
		equal(t, "progress before the end", pull.Next(1), "{")
		resume()
		pull.Rest().Is(200)
		b.Call("GET /images/app:1/json").Is(200)
		_, err := a.Pull("absent:1", image.PullOptions{})
		equal(t, "a failed pull's being an error", err != nil, true)
	})
	run("builder", func(t *testing.T, a, b *rig.Client) {
		// A client that was taken for a new one would get the other engine.
		builder := c.Primary().In(t).Call("POST /build").Is(200).Get("node")
		a.Call("POST /build").Is(200).Has("node", builder)
		b.Call("POST /build").Is(200).Has("node", builder)
	})
}
