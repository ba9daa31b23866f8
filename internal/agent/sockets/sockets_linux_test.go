package sockets

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/agent/sockfile"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
)

func TestSocketEndsWithItsLastContainer(t *testing.T) {
	h := newHost(t)
	h.start()
	first, shared := h.runWithSocket("", "")
	heir := h.docker(http.MethodPost, "/containers/create",
		`{"Image":"busybox","Cmd":["top"],"HostConfig":{"VolumesFrom":["`+first+`"]}}`)
	second, _ := h.runWithSocket("", "")

	h.docker(http.MethodDelete, "/containers/"+first+"?force=1", "")
	h.docker(http.MethodDelete, "/containers/"+second+"?force=1", "")
	h.awaitFiles(1)
	h.wantAnswer(shared)

	h.docker(http.MethodDelete, "/containers/"+heir, "")
	h.awaitFiles(0)
	await.Equal(t, "the streams from the engine", 0, h.engine.OpenStreams)
	await.Equal(t, "the descriptors held", 0, func() int { return len(h.config.Holder.Names()) })
}

func TestSocketWaitsForItsContainerAsLongAsACreateTakes(t *testing.T) {
	h := newHost(t)
	h.start()
	waiting, abandoned := h.newSocket(), h.newSocket()
	_, used := h.runWithSocket("", "")
	h.stop()
	for _, path := range []string{abandoned, used} {
		must(0, os.Chtimes(path, time.Time{}, time.Now().Add(-h.config.LongestCreate)))
	}
	must(0, os.WriteFile(abandoned+".new", nil, 0o600))
	h.start()
	h.awaitFiles(2)
	h.wantAnswer(waiting)
	h.wantAnswer(used)

	h.config.LongestCreate = 200 * time.Millisecond
	h.start()
	h.newSocket()
	h.awaitFiles(1)
}

func TestSocketOutlivesAChangeOfItsFoldersPath(t *testing.T) {
	h := newHost(t)
	h.start()
	_, path := h.runWithSocket("", "")
	h.stop()
	link := filepath.Join(t.TempDir(), "link")
	must(0, os.Symlink(h.config.Folder, link))
	h.config.Folder, h.config.LongestCreate = link, 0
	h.start()
	must(0, h.review(t.Context()))
	if _, err := os.Stat(path); err != nil {
		t.Error(err)
	}
}

func TestKeeperWithoutSocketsLeavesTheEngineAlone(t *testing.T) {
	h := newHost(t)
	h.start()
	h.stop()
	if calls := h.calls.Load(); calls > 0 {
		t.Errorf("%d calls", calls)
	}
}

func TestSocketsHaveALimit(t *testing.T) {
	h := newHost(t)
	h.start()
	h.limit = 1
	h.newSocket()
	if _, err := h.Open(t.Context()); err == nil || !strings.Contains(err.Error(), "limit") {
		t.Errorf("error = %v", err)
	}
}

func TestSocketFollowsTheEnginesOwnerAndMode(t *testing.T) {
	h := newHost(t)
	h.config.EngineSocket = filepath.Join(t.TempDir(), "e")
	engine := must(net.Listen("unix", h.config.EngineSocket))
	h.start()
	_, path := h.runWithSocket("", "")
	current := func() access { a, _ := accessOf(path); return a }
	if want, _ := accessOf(h.config.EngineSocket); current() != want {
		t.Errorf("access = %v, want %v", current(), want)
	}

	must(0, access{12, 34, 0o606}.apply(h.config.EngineSocket))
	want, _ := accessOf(h.config.EngineSocket)
	await.Equal(t, "the access", want, current)

	_ = engine.Close()
	h.loseHolder()
	if h.start(); current() != want {
		t.Errorf("access after a reboot, before the engine is up = %v, want %v", current(), want)
	}
}

func TestNextKeeperServesTheBacklogAndRestartsNothing(t *testing.T) {
	h := newHost(t)
	h.start()
	_, path := h.runWithSocket("", "")
	h.stop()
	waiting := must(sockfile.Dial("unix", path))
	defer waiting.Close()
	h.start()
	if got := string(must(io.ReadAll(waiting))); got != path {
		t.Errorf("answer = %q", got)
	}
	h.runWithSocket("", "") // The keeper has then made its first review.
	h.awaitRestarts(0)
}

func TestRevivalRestartsOnlyContainersWithTheDeadFile(t *testing.T) {
	h := newHost(t)
	h.start()
	early, earlyPath := h.runWithSocket("", "")
	onFolder, folderPath := h.runWithSocket("", "")
	late, _ := h.runWithSocket("", "")
	stopped, _ := h.runWithSocket("", "")
	h.runWithSocket("", `,"AutoRemove":true`)
	paused, _ := h.runWithSocket("", "")
	fenced, _ := h.runWithSocket(`,"Labels":{"shoal.fence":"true","com.docker.swarm.id":"1"}`, "")
	h.act(stopped, "stop")
	h.act(late, "stop")
	h.act(paused, "pause")
	h.loseHolder()
	must(0, errors.Join(os.Remove(folderPath), os.MkdirAll(filepath.Join(folderPath, "written"), 0o755)))

	h.down.Store(true)
	h.start()
	h.wantAnswer(earlyPath)
	h.wantAnswer(folderPath)
	h.act(late, "start")
	h.start() // The first agent is killed before it has restarted anything.
	h.down.Store(false)
	h.awaitRestarts(2, early, onFolder)

	h.act(paused, "unpause")
	h.awaitRestarts(1, paused)
	h.leased.Store(true)
	h.awaitRestarts(0, fenced)
}

func TestSocketWhoseFileWasDeletedIsRevived(t *testing.T) {
	h := newHost(t)
	h.start()
	id, path := h.runWithSocket("", "")
	must(0, os.Remove(path))
	await.Equal(t, "restarts", 1, func() int { return h.engine.Requests("POST /containers/{name}/restart") })
	h.awaitRestarts(0, id)
	h.wantAnswer(path)
}

func TestContainerThatFailedForItsSocketIsStartedByItsPolicy(t *testing.T) {
	h := newHost(t)
	h.start()
	ids, inspects := map[string]string{}, map[string]string{}
	for _, policy := range []string{"always", "no"} {
		id, path := h.runWithSocket("", "")
		ids[policy], inspects["/containers/"+id+"/json"] = id, fmt.Sprintf(
			`{"State":{"Error":"error mounting %s: not a directory"},"HostConfig":{"RestartPolicy":{"Name":%q}}}`,
			path, policy)
	}
	h.loseHolder()
	h.intercept.Store(new(func(r *http.Request) *http.Response {
		if body := inspects[r.URL.Path]; body != "" {
			return answer(http.StatusOK, body)
		}
		return nil
	}))
	h.start()
	h.awaitRestarts(0, ids["always"])
}

func TestMountTableOverrulesTheClock(t *testing.T) {
	s := socket{path: "/data/sockets/NAME", revived: time.Now()}
	k := New(Config{Proc: fstest.MapFS{
		"1/mountinfo": {Data: []byte("9 8 0:1 /sockets/NAME//deleted /s rw - ext4 /dev/a rw\n")},
		"2/mountinfo": {Data: []byte("9 8 0:1 /sockets/NAME /s rw - ext4 /dev/a rw\n")},
		"3/mountinfo": {Data: []byte("9 8 0:1 /other//deleted /s rw - ext4 /dev/a rw\n")},
	}})
	for _, test := range []struct {
		pid     int
		started time.Duration
		want    bool
	}{{1, time.Hour, true}, {2, -time.Hour, false}, {3, time.Hour, false}, {4, -time.Hour, true}} {
		var c container
		c.State.Running, c.State.Pid, c.State.StartedAt = true, test.pid, s.revived.Add(test.started)
		if got := k.hasDeadFile(c, s); got != test.want {
			t.Errorf("%+v: got %t", test, got)
		}
	}
}

func TestSight(t *testing.T) {
	h := newHost(t)
	h.config.EngineSocket = filepath.Join(t.TempDir(), "e")
	h.down.Store(true)
	h.start()
	if err := h.CheckSight(t.Context()); err == nil || errors.Is(err, ErrOutOfSight) {
		t.Errorf("while the engine is down: %v", err)
	}
	h.down.Store(false)
	must(0, h.CheckSight(t.Context()))
	if left := h.engine.Containers(); len(left) > 0 {
		t.Errorf("the check left %v", left)
	}
	h.down.Store(true)
	must(0, h.CheckSight(t.Context())) // The engine is not asked again.

	h.down.Store(false)
	h.intercept.Store(new(func(r *http.Request) *http.Response {
		if r.Method != http.MethodPost {
			return nil
		}
		source := gjson.GetBytes(must(io.ReadAll(r.Body)), "HostConfig.Mounts.0.Source").Str
		return answer(http.StatusBadRequest, `{"message":"bind source path does not exist: `+source+`"}`)
	}))
	h.start()
	if _, err := h.Open(t.Context()); !errors.Is(err, ErrOutOfSight) {
		t.Errorf("with a data folder that the engine lacks: %v", err)
	}
}
