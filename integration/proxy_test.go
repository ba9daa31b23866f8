package integration

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/docker/docker/api/types/container"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
)

func TestUnknownOptionsPassInBothDirections(t *testing.T) {
	t.Parallel()
	const (
		beyondFloat = "9007199254740993"
		novel       = `{"Count":` + beyondFloat + `,"Ratio":1.50}`
		devices     = `[{"PathOnHost":"/dev/fuse","PathInContainer":"/dev/fuse","CgroupPermissions":"rwm"}]`
	)
	c := rig.NewGossipCluster(t, 1)
	c.Engines[0].InventField("Future", json.RawMessage(novel))
	id := c.Call(`POST /containers/create {"Image":"busybox","Env":["constraint:node==n1"],"Novel":%[1]s,"HostConfig":`+
		`{"Novel":%[1]s,"PidsLimit":%s,"Devices":%s,"CapAdd":["SYS_ADMIN"],"ReadonlyRootfs":true,"Privileged":true}}`,
		novel, beyondFloat, devices).Is(201).Get("Id")

	for _, client := range []*rig.Client{c.Engines[0].Direct(), c.Client} {
		client.Inspect(id).Has("Future", novel).Has("Config.Novel", novel).Has("HostConfig.Novel", novel).
			Has("HostConfig.PidsLimit", beyondFloat).Has("HostConfig.Devices", devices).
			Has("HostConfig.CapAdd", `["SYS_ADMIN"]`).Has("HostConfig.ReadonlyRootfs", "true").
			Has("HostConfig.Privileged", "true")
		client.Call("GET /containers/json?all=1").Has("0.Future", novel)
	}
}

func TestEndOfStdinArrives(t *testing.T) {
	t.Parallel()
	// Each manager has an engine of its own, and a remote one behind an agent.
	start := func(flags ...string) *rig.Manager {
		m := rig.NewManager(t, append(flags, "--engine", rig.NewEngine(t, simengine.Options{Name: "local"}).URL())...)
		m.Start()
		rig.Join(t, m.JoinURL(), rig.NewEngine(t, simengine.Options{Name: "remote"}))
		m.AwaitHealthy(2)
		return m
	}
	plain, secure := rig.NewAddress(t), rig.NewAddress(t)
	flags, config := rig.NewTLS(t, secure.Addr())
	start(append(flags, "-H", secure.String())...)

	for transport, client := range map[string]*rig.Client{
		"unix": start("-H", plain.String()).Client,
		"TCP":  rig.Dial(t, "tcp://"+plain.String(), nil),
		"TLS":  rig.Dial(t, "tcp://"+secure.String(), config),
	} {
		for _, node := range []string{"local", "remote"} {
			stdout, code := client.RunAttached("hi\n", "-i --rm -e constraint:node==%s busybox cat", node)
			equal(t, fmt.Sprintf("cat over %s on the %s node", transport, node), []string{stdout, code}, []string{"hi\n", "0"})
		}
	}
}

func TestLargeStdinComesBackWhole(t *testing.T) {
	t.Parallel()
	c := rig.NewGossipCluster(t, 1)
	input := strings.Repeat("0123456789abcdef", 1<<16)
	stdout, _ := c.RunAttached(input, "-i busybox cat")
	if stdout != input {
		t.Errorf("%d bytes went in, and %d others came out", len(input), len(stdout))
	}
}

func TestRawStreamsAreTheEngines(t *testing.T) {
	t.Parallel()
	c := rig.NewGossipCluster(t, 1)
	c.Run("--name host")
	exec := func(client *rig.Client, upgrade bool) rig.Answer {
		id := client.Call(`POST /containers/host/exec {"Cmd":["cat"],"AttachStdin":true,"AttachStdout":true}`).
			Is(201).Get("Id")
		return client.Hijack(upgrade, "POST /exec/%s/start {}", id).Converse("hi\n")
	}
	attach := func(client *rig.Client, upgrade bool) rig.Answer {
		id := client.Run("-i busybox cat")
		return client.Hijack(upgrade, "POST /containers/%s/attach?stream=1&stdin=1&stdout=1", id).Converse("hi\n")
	}
	wire := func(a rig.Answer) string {
		return fmt.Sprintf("%d %s %s %q", a.Status, a.Header.Get("Upgrade"), a.Header.Get("Content-Type"), a.Body)
	}

	direct := c.Engines[0].Direct()
	for name, open := range map[string]func(*rig.Client, bool) rig.Answer{"exec": exec, "attach": attach} {
		for _, upgrade := range []bool{rig.WithUpgrade, rig.WithoutUpgrade} {
			got := open(c.Client, upgrade)
			equal(t, fmt.Sprintf("%s with upgrade=%t", name, upgrade), wire(got), wire(open(direct, upgrade)))
			equal(t, "its output", got.Stdout(), "hi\n")
		}
	}
}

func TestExecFindsItsNode(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 3)
	c.Run("--name host -e constraint:node==n3")
	exec, err := c.Docker.ContainerExecCreate(t.Context(), "host",
		container.ExecOptions{Cmd: []string{"sh", "-c", "cat; exit 5"}, AttachStdin: true})
	rig.Check(t, err)

	stream := c.Hijack(rig.WithUpgrade, "POST /exec/%s/start {}", exec.ID)
	rig.Check(t, c.Docker.ContainerExecResize(t.Context(), exec.ID, container.ResizeOptions{Height: 24, Width: 80}))
	stream.Converse("")
	result, err := c.Docker.ContainerExecInspect(t.Context(), exec.ID)
	rig.Check(t, err)
	equal(t, "the exit code", result.ExitCode, 5)
}

func TestExitCodeOfAQuickContainerIsNeverMissed(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	c := rig.NewCluster(t, 3)
	for i := 0; i < scaled(200) && !t.Failed(); i++ {
		_, code := c.RunAttached("", "--rm busybox sh -c 'exit 3'")
		equal(t, "the exit code", code, "3")
	}
}

func TestHeadOfWaitComesOnlyOnceTheEngineIsWaiting(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 1)
	n1 := c.Engines[0]
	id := c.Create("busybox sh -c 'exit 3'")

	// Like the CLI, start the container as soon as the head arrives.
	n1.Hang(simengine.ContainerWait)
	exit := rig.InBackground(t, func() string {
		result, failure := c.Docker.ContainerWait(t.Context(), id, container.WaitConditionNextExit)
		c.Call("POST /containers/%s/start", id)
		select {
		case response := <-result:
			return fmt.Sprint(response.StatusCode)
		case err := <-failure:
			return err.Error()
		}
	})
	// The manager pings once the call has been slow, by when an early head would have had its effect.
	await.Equal(t, "waits at the engine", 1, func() int { return n1.Requests(simengine.ContainerWait) })
	pings := n1.Requests("GET /_ping")
	await.Equal(t, "the engine has been probed", true, func() bool { return n1.Requests("GET /_ping") > pings })
	equal(t, "the state while the wait hangs", n1.Containers()[0].State, container.StateCreated)

	n1.Resume()
	equal(t, "the exit code", exit(), "3")
}

func TestConnectionSurvivesABodyThatWasNotRead(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 1)
	for range 20 {
		c.Call("POST /images/absent/push?tag=1 {}").Is(404)
	}
	if log := c.Log(); strings.Contains(log, "panic") {
		t.Errorf("the manager panicked:\n%s", log)
	}
}
