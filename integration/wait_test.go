package integration

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/docker/docker/api/types/image"
	"github.com/docker/go-units"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
)

const keptForWaiters = "had room only for containers that are waiting"

// waiting returns the names in the queue, earliest first.
func waiting(c *rig.Cluster) string {
	return words(c.Call("GET /shoal/v1/queue").Is(200).Get("#.name"))
}

// A waiter is a create that is in the queue.
type waiter struct {
	t      *testing.T
	answer func() rig.Answer
	hangUp context.CancelFunc
}

// enqueue starts a create that may wait for an hour, and returns once it is last in the queue.
func enqueue(t *testing.T, c *rig.Cluster, name, args string) waiter {
	t.Helper()
	want := strings.TrimSpace(waiting(c) + " " + name)
	ctx, hangUp := context.WithCancel(t.Context())
	request := c.CreateRequest("--name %s -l shoal.wait=1h %s", name, args).WithContext(ctx)
	w := waiter{t, rig.InBackground(t, func() rig.Answer { return c.Send(request) }), hangUp}
	await.Equal(t, "the queue", want, func() string { return waiting(c) })
	return w
}

// placed returns the container's ID. The manager tries every waiter again after 30 seconds,
// which must not be what placed this one.
func (w waiter) placed() string {
	w.t.Helper()
	defer time.AfterFunc(20*time.Second, w.hangUp).Stop()
	return w.answer().Is(201).Get("Id")
}

func TestCreateWaitsForRoom(t *testing.T) {
	t.Parallel()
	c := smallCluster(t, 1, noRelist...)
	holder := c.Run("-m 2g")
	job := enqueue(t, c, "job", "-m 1g")

	queue := c.Call("GET /shoal/v1/queue").Has("0.image", simengine.Busybox)
	equal(t, "the reason names memory", strings.Contains(queue.Get("0.reason"), "lacks memory"), true)
	since, _ := time.Parse(time.RFC3339Nano, queue.Get("0.since"))
	until, _ := time.Parse(time.RFC3339Nano, queue.Get("0.until"))
	equal(t, "its longest wait", until.Sub(since), time.Hour)
	equal(t, "containers while it waits", c.Holdings(), []int{1})

	rig.Check(t, c.Engines[0].Exit(holder, 0))
	c.Inspect(job.placed()).Has("Name", "/job")
	equal(t, "the queue", c.Call("GET /shoal/v1/queue").Body, "[]\n")
}

func TestWaitersAreServedInOrder(t *testing.T) {
	t.Parallel()
	c := smallCluster(t, 2)
	c.Run("-m 2g")
	last := c.Run("-m 2g")
	names := []string{"w1", "w2", "w3", "w4", "w5"}
	var line []waiter
	for _, name := range names {
		line = append(line, enqueue(t, c, name, "-m 2g"))
	}
	for i, next := range line {
		c.Remove(last)
		last = next.placed()
		equal(t, "the queue", waiting(c), strings.Join(names[i+1:], " "))
	}
}

func TestManyJobsShareLittleRoom(t *testing.T) {
	t.Parallel()
	c := smallCluster(t, 2)
	answers := rig.AtOnce(40, func(int) rig.Answer {
		created := c.TryCreate("-m 1g -l shoal.wait=25s")
		if created.Status != 201 {
			return created
		}
		for _, e := range c.Engines {
			if held := len(e.Containers()); held > 2 {
				t.Errorf("%s holds %d containers, and has room for 2", e.Name(), held)
			}
		}
		return c.Call("DELETE /containers/%s", created.Get("Id"))
	})
	equal(t, "statuses", statuses(answers), map[int]int{204: 40})
}

func TestWaiterForOtherNodesIsNotHeldUp(t *testing.T) {
	t.Parallel()
	c := smallCluster(t, 2)
	c.Run("-m 2g -e constraint:node==n1")
	onSecond := c.Run("-m 2g")
	enqueue(t, c, "pinned", "-m 2g -e constraint:node==n1")
	free := enqueue(t, c, "free", "-m 2g")

	c.Remove(onSecond)
	equal(t, "the node", c.NodeOf(free.placed()), "n2")
	equal(t, "the queue", waiting(c), "pinned")
}

func TestLargeWaiterIsNotStarved(t *testing.T) {
	t.Parallel()
	c := smallCluster(t, 1)
	old := rig.AtOnce(4, func(int) string { return c.TryCreate("-m 512m").Get("Id") })
	large := enqueue(t, c, "large", "-m 2g")
	small := enqueue(t, c, "small", "-m 512m")
	for _, id := range old[1:] {
		c.Remove(id)
		c.TryCreate("-m 512m").Refuses(503, keptForWaiters)
		c.TryCreate("-m 512m -l shoal.wait=1ms").Refuses(503, keptForWaiters)
		equal(t, "the queue", waiting(c), "large small")
	}
	c.Run("") // it reserves nothing, and so takes nothing from them

	c.Remove(old[0])
	id := large.placed()
	equal(t, "the queue", waiting(c), "small")
	c.Remove(id)
	small.placed()
}

func TestOneWaiterDoesNotCloseTheCluster(t *testing.T) {
	t.Parallel()
	c := smallCluster(t, 2)
	c.Run("-m 1g -e constraint:node==n1")
	c.Run("-m 512m -e constraint:node==n2")
	enqueue(t, c, "large", "-m 2g")
	for range 2 {
		equal(t, "the node of a plain create", c.NodeOf(c.Run("-m 512m")), "n1")
	}
	c.TryCreate("-m 512m").Refuses(503, "1 lacks memory", "1 "+keptForWaiters)
}

func TestServiceIsRecreatedWhileOthersWait(t *testing.T) {
	t.Parallel()
	c := smallCluster(t, 1)
	c.Run("%s -m 1g", replica("web"))
	enqueue(t, c, "large", "-m 2g")
	c.TryCreate("%s -m 1500m", successor("web")).Refuses(503, keptForWaiters)
	c.Create("%s -m 1g", successor("web"))
	equal(t, "the queue", waiting(c), "large")
}

func TestQueueIsBounded(t *testing.T) {
	t.Parallel()
	c := smallCluster(t, 1, "--max-waiting", "2")
	c.Run("-m 2g")
	first := enqueue(t, c, "first", "-m 1g")
	enqueue(t, c, "second", "-m 1g")
	c.TryCreate("-m 1g -l shoal.wait=1h").Refuses(429, "lacks memory", "--max-waiting")
	c.Create("-l shoal.wait=1h") // it fits, and needs no place in the queue

	first.hangUp()
	await.Equal(t, "the queue", "second", func() string { return waiting(c) })
	enqueue(t, c, "third", "-m 1g")
}

func TestWaiterIsWithdrawnWhenItsClientGoes(t *testing.T) {
	t.Parallel()
	c := smallCluster(t, 1)
	c.Run("--name holder -m 1g")
	large := enqueue(t, c, "large", "-m 2g")
	small := enqueue(t, c, "small", "-m 1g")

	large.hangUp()
	c.Remove(small.placed())
	c.Remove("holder")
	equal(t, "the queue", waiting(c), "")
	equal(t, "containers", c.Holdings(), []int{0})
}

func TestWaitersEndWithTheManager(t *testing.T) {
	t.Parallel()
	c := smallCluster(t, 1)
	c.Run("-m 2g")
	job := enqueue(t, c, "job", "-m 1g")
	c.Stop()
	job.answer().Refuses(503, "lacks memory", "the manager is stopping")
	c.Start()
	equal(t, "the queue", waiting(c), "")
}

func TestWaitRunsOut(t *testing.T) {
	t.Parallel()
	c := smallCluster(t, 1)
	c.Run("-m 2g")
	start := time.Now()
	c.TryCreate("-m 1g -l shoal.wait=300ms").Refuses(503, noFit, "lacks memory", "waited 300ms")
	if took := time.Since(start); took < 300*time.Millisecond {
		t.Errorf("it gave up after %s", took)
	}
	equal(t, "the queue", waiting(c), "")
}

func TestHopelessCreatesDoNotWait(t *testing.T) {
	t.Parallel()
	c := smallCluster(t, 2)
	c.Run("--name taken -m 2g")
	c.Run("-m 2g")
	for _, args := range []string{
		"-m 3g", "--cpus 3", "--gpus 1", "-m 1g -e constraint:zone==mars", "-e affinity:container==absent",
	} {
		c.TryCreate("-l shoal.wait=1h %s", args).Refuses(503, noFit, "waiting would not help")
	}
	c.TryCreate("-l shoal.wait=1h -m 1g --name taken").Refuses(409, "already in use")
	for _, bad := range []string{"soon", "10", "-1m"} {
		c.TryCreate("-l shoal.wait=%s", bad).Refuses(400, "shoal.wait", bad)
	}
	c.TryCreate("-l shoal.wait=0 -m 1g").Refuses(503, "lack memory")
}

func TestMissingImageIsPulledBeforeTheWait(t *testing.T) {
	t.Parallel()
	c := rig.Manage(t,
		rig.NewEngines(t, 1, simengine.Options{Memory: 2 * units.GiB, Registry: simengine.NewRegistry("app:1")}))
	holder := c.Run("-m 2g")
	c.TryCreate("-l shoal.wait=1h -m 1g app:1").Refuses(404, "No such image: app:1")

	_, err := c.Pull("app:1", image.PullOptions{})
	rig.Check(t, err)
	job := enqueue(t, c, "job", "-m 1g app:1")
	c.Remove(holder)
	job.placed()
}

func TestWaitingForAPort(t *testing.T) {
	t.Parallel()
	c := smallCluster(t, 1)
	holder := c.Run("-p 8080:80")
	job := enqueue(t, c, "job", "-p 8080:80")
	c.Run("-p 8081:80")
	c.Call("POST /containers/%s/stop", holder).Is(204)
	c.Call("POST /containers/%s/start", job.placed()).Is(204)
}

func TestWaitingForAGPU(t *testing.T) {
	t.Parallel()
	c := gpuCluster(t, "2")
	c.Run("--gpus 1")
	second := c.Run("--gpus 1")
	job := enqueue(t, c, "job", "--gpus 1")
	rig.Check(t, c.Engines[0].Exit(second, 0))
	equal(t, "its devices", devices(c, job.placed()), "1")
}

func TestWaitingForANodeToComeBack(t *testing.T) {
	t.Parallel()
	c := smallCluster(t, 2)
	c.TakeDown(c.Engines[1])
	job := enqueue(t, c, "job", "-e constraint:node==n2")
	c.BringBack(c.Engines[1])
	equal(t, "the node", c.NodeOf(job.placed()), "n2")
}

func TestWaitingForTheNodeOfAVolume(t *testing.T) {
	t.Parallel()
	c := smallCluster(t, 2)
	c.Create("-v data:/d -e constraint:node==n2")
	c.TakeDown(c.Engines[1])
	c.TryCreate("-v data:/d").Refuses(503, "volume data", "n2")
	job := enqueue(t, c, "job", "-v data:/d")
	c.BringBack(c.Engines[1])
	equal(t, "the node", c.NodeOf(job.placed()), "n2")
}

func TestFailedStartFreesItsMemory(t *testing.T) {
	t.Parallel()
	c := smallCluster(t, 1)
	c.Create("--name broken -m 2g --network absent")
	job := enqueue(t, c, "job", "-m 1g")
	c.Call("POST /containers/broken/start").Refuses(404, "absent")
	job.placed()
	equal(t, "reserved", c.ReservedMemory("n1"), "1 GiB")
}

func TestWaiterGoesToANodeThatGainsItsImage(t *testing.T) {
	t.Parallel()
	engines := rig.NewEngines(t, 2, simengine.Options{Registry: simengine.NewRegistry("app:1")})
	engines[0].PreloadImages("app:1")
	c := rig.Manage(t, engines, noRelist...)
	const args = "-m 8g -e affinity:image==app:1"
	c.Run(args)
	job := enqueue(t, c, "job", args)
	_, err := engines[1].Direct().Pull("app:1", image.PullOptions{})
	rig.Check(t, err)
	equal(t, "the node", c.NodeOf(job.placed()), "n2")
}

func TestImageCannotAskToWait(t *testing.T) {
	t.Parallel()
	c := rig.Manage(t, rig.NewEngines(t, 1, simengine.Options{
		Memory:      2 * units.GiB,
		ImageLabels: map[string]string{"shoal.wait": "1h", "shoal.strategy": "unknown", "maker": "them"},
	}))
	c.Inspect(c.Run("-m 2g")).Has("Config.Labels.maker", "them").Has(`Config.Labels.shoal\.wait`, "")
	c.TryCreate("-m 1g").Refuses(503, "lacks memory")
}
