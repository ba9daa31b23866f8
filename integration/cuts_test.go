package integration

import (
	"io"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/docker/docker/api/types"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/client"
	"github.com/docker/docker/pkg/stdcopy"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
)

// beginEcho has cat answer once on a stream, and returns a function that reads the rest.
func beginEcho(t *testing.T, stream types.HijackedResponse, tty bool) (rest func() error) {
	t.Helper()
	t.Cleanup(stream.Close)
	_, err := io.WriteString(stream.Conn, "begun\n")
	rig.Check(t, err)
	_, err = stream.Reader.Peek(1)
	rig.Check(t, err)
	return func() (err error) {
		if tty {
			_, err = io.Copy(io.Discard, stream.Reader)
		} else {
			_, err = stdcopy.StdCopy(io.Discard, io.Discard, stream.Reader)
		}
		return err
	}
}

func beginExec(t *testing.T, docker *client.Client, tty bool) (id string, rest func() error) {
	t.Helper()
	exec, err := docker.ContainerExecCreate(t.Context(), "db",
		container.ExecOptions{Cmd: []string{"cat"}, AttachStdin: true, AttachStdout: true, Tty: tty})
	rig.Check(t, err)
	stream, err := docker.ContainerExecAttach(t.Context(), exec.ID, container.ExecAttachOptions{Tty: tty})
	rig.Check(t, err)
	return exec.ID, beginEcho(t, stream, tty)
}

// Each command is cat, which exits with 0 when its input is cut short.
func TestCutStreamIsNoSuccess(t *testing.T) {
	t.Parallel()
	for _, victim := range []string{"agent", "primary"} {
		t.Run(victim, func(t *testing.T) {
			t.Parallel()
			c, engine := rig.NewGossipCluster(t, 0, "--shutdown-timeout", "1ms"), rig.NewEngine(t, simengine.Options{Name: "n1"})
			agent := rig.Join(t, c.JoinURL(), engine, "--shutdown-timeout", "1ms")
			c.Engines = append(c.Engines, engine)
			c.AddManagers(2, "--shutdown-timeout", "1ms")
			c.AwaitHealthy(1)
			c.Run("--name db -i busybox cat")
			primary, replicas := c.Roles()
			onSocket := replicas[0].Client

			piped, pipedRest := beginExec(t, onSocket.Docker, false)
			terminal, terminalRest := beginExec(t, onSocket.Docker, true)
			attached, err := onSocket.Docker.ContainerAttach(t.Context(), c.Run("-i busybox cat"),
				container.AttachOptions{Stream: true, Stdin: true, Stdout: true})
			rig.Check(t, err)
			attachedRest := beginEcho(t, attached, false)
			logs := onSocket.Open("GET /containers/db/logs?follow=1&stdout=1")

			if victim == "primary" {
				primary.Stop()
			} else {
				_, remoteRest := beginExec(t, primary.NewContext("ada").Docker, true)
				agent.Stop()
				equal(t, "a terminal's failing over TCP", remoteRest() != nil, true)
				agent.Start()
			}
			for _, err := range []error{pipedRest(), attachedRest()} {
				if err == nil || !strings.Contains(err.Error(), "the stream was cut off") {
					t.Errorf("a cut stream ended with %v", err)
				}
			}
			_ = terminalRest() // on a unix socket, only an inspect shows that the stream was cut
			equal(t, "the end of the logs", logs.Rest().Status, 0)
			for _, id := range []string{piped, terminal} {
				await.Equal(t, "the exit code", "0", func() string {
					return engine.Direct().Call("GET /exec/%s/json", id).Get("ExitCode")
				})
				onSocket.Call("GET /exec/%s/json", id).Refuses(503, "cut off")
			}
		})
	}
}

func TestCutExecIsRememberedAcrossARestart(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 1, "--shutdown-timeout", "1ms")
	c.Run("--name db")
	whole := c.Call(`POST /containers/db/exec {"Cmd":["true"],"AttachStdout":true}`).Is(201).Get("Id")
	c.Hijack(true, "POST /exec/%s/start {}", whole).Converse("")
	cut, rest := beginExec(t, c.Docker, false)

	c.Stop()
	c.Start()
	c.AwaitHealthy(1)
	_ = rest() // On a unix socket, the cut looks like a normal end of the stream.
	c.Call("GET /exec/%s/json", cut).Refuses(503, "cut off")
	c.Call("GET /exec/%s/json", cut).Is(200)
	c.Call("GET /exec/%s/json", whole).Is(200).Has("ExitCode", "0")
	marks, err := os.ReadDir(filepath.Join(c.Dir, "execs"))
	rig.Check(t, err)
	equal(t, "marks left", len(marks), 0)
}

func TestCallThatAHandOverInterruptsIsNotRepeated(t *testing.T) {
	t.Parallel()
	c := rig.NewManagedCluster(t, 3, 1, "--shutdown-timeout", "10m")
	c.Remove(c.Run("-v old:/old"))
	primary, replicas := c.Roles()
	n1 := c.Engines[0]
	calls := map[simengine.Route]string{
		"POST /networks/create": `POST /networks/create {"Name":"fresh"}`, "DELETE /volumes/{name}": "DELETE /volumes/old",
	}
	var answers []func() rig.Answer
	n1.Hang(slices.Collect(maps.Keys(calls))...)
	for route, call := range calls {
		answers = append(answers, rig.InBackground(t, func() rig.Answer { return replicas[0].Call("%s", call) }))
		await.Equal(t, "calls at the engine", 1, func() int { return n1.Requests(route) })
	}

	primary.Interrupt()
	await.Equal(t, "another manager's having taken over", true, func() bool {
		return replicas[0].Status("Role") == rig.Primary || replicas[1].Status("Role") == rig.Primary
	})
	n1.Resume()
	for _, answer := range answers {
		if a := answer(); a.Status/100 != 2 {
			a.Refuses(503, " may ")
		}
	}
	equal(t, "calls at the engine", n1.Requests(slices.Collect(maps.Keys(calls))...), len(calls))
}

func TestReplicaDoesNotWaitForAnUnknownName(t *testing.T) {
	t.Parallel()
	c := rig.NewGossipCluster(t, 1)
	replica := c.AddManagers(1, "--gateway", rig.NewAddress(t).Addr().String())[0]
	// A replica that waited would take a second every time, and a busy machine only some of the time.
	await.Equal(t, "an answer's coming within half a second", true, func() bool {
		began := time.Now()
		replica.Call("POST /containers/absent/stop").Refuses(404, "No such container")
		return time.Since(began) < time.Second/2
	})
}

func TestReplicaMakesWayForAContainerItHasNotHeardOf(t *testing.T) {
	t.Parallel()
	c, own := rig.NewGossipCluster(t, 1), rig.NewEngine(t, simengine.Options{Name: "own"})
	c.Engines = append(c.Engines, own)
	gate, flags := newGateway(t, "--engine", own.URL())
	replica := c.AddManagers(1, flags...)[0]
	c.AwaitHealthy(2)
	siteAt(t, c.Agents[0].Gossip.Addr()).serve("n1")
	replica.Run(site + "-e constraint:node==n1")
	equal(t, "at first", gate.answer(), "n1")

	own.DropEvents(true)
	own.Intercept(func(_ http.ResponseWriter, r *http.Request) bool {
		if strings.HasSuffix(r.URL.Path, "start") {
			equal(t, "the port as the engine comes to open it", gate.answer(), "refused")
		}
		return false
	})
	replica.Run(site + "-e constraint:node==own")
}
