package e2e

import (
	"crypto/rand"
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/shoal-cluster/shoal/internal/testkit/lab"
)

// api is a version that every engine of the lab speaks, so that their answers can be compared with the manager's.
const api = "/v1.41"

// stdoutFrame is a short text as a multiplexed stream carries it.
func stdoutFrame(text string) string {
	return string([]byte{1, 0, 0, 0, 0, 0, 0, byte(len(text))}) + text
}

func TestExec(t *testing.T) {
	sharedCluster(t).onEachHost(t, func(t *testing.T, d *client, h *lab.Host) {
		got := d.pipe(strings.NewReader("input"),
			"exec", "-i", "-w", "/tmp", "-e", "WORD=word", d.idle(on(h)), "sh",
			"-c", `echo $WORD $(cat) $PWD; echo err >&2; exit 9`)
		equal(t, "docker exec", got, result{Stdout: "word input /tmp\n", Stderr: "err\n", Status: 9})
	})
}

func TestExecThatIsCutOffDoesNotPassForASuccess(t *testing.T) {
	c := privateCluster(t, lab.HostSpec{Engine: lab.Old})
	d := c.client(t)
	var exec struct{ ID string }
	created := d.call("POST", api+"/containers/"+d.idle()+"/exec",
		`{"Cmd": ["sh", "-c", "echo hi; sleep 600"], "AttachStdout": true}`, nil)
	check(t, json.NewDecoder(created.Body).Decode(&exec))
	inspect := func() answer { return d.call("GET", api+"/exec/"+exec.ID+"/json", "", nil).finish() }
	stream := d.call("POST", api+"/exec/"+exec.ID+"/start", "{}", upgrade)
	stream.read(len(stdoutFrame("hi\n")))
	equal(t, "an inspect meanwhile", inspect().Status, http.StatusOK)

	stop(t, c.agents[c.Hosts[0]])
	stream.finish()
	c.awaitHealthy(t, 0)
	c.startAgent(t, c.Hosts[0])
	c.awaitHealthy(t, 1)
	contains(t, inspect().Body, "its output was cut off")
	contains(t, inspect().Body, `"Running":true`)
}

func TestExecStartAnswersAsTheEngineDoes(t *testing.T) {
	sharedCluster(t).onEachHost(t, func(t *testing.T, d *client, h *lab.Host) {
		id := d.idle(on(h))
		start := func(d *client, header http.Header) answer {
			var exec struct{ ID string }
			created := d.call("POST", api+"/containers/"+id+"/exec", `{"Cmd": ["echo", "hi"], "AttachStdout": true}`, nil)
			check(t, json.NewDecoder(created.Body).Decode(&exec))
			return d.call("POST", api+"/exec/"+exec.ID+"/start", "{}", header).finish()
		}
		for status, header := range map[int]http.Header{http.StatusSwitchingProtocols: upgrade, http.StatusOK: nil} {
			got := start(d, header)
			equal(t, "answer, against the engine's", got, start(d.direct(h), header))
			equal(t, "status", got.Status, status)
			equal(t, "stream", got.Body, stdoutFrame("hi\n"))
		}
	})
}

func TestAttachAnswersAsTheEngineDoes(t *testing.T) {
	sharedCluster(t).onEachHost(t, func(t *testing.T, d *client, h *lab.Host) {
		attach := func(endpoint *client, header http.Header) answer {
			id := d.run("create", "-i", on(h), busybox, "cat")
			stream := endpoint.call("POST", api+"/containers/"+id+"/attach?stream=1&stdin=1&stdout=1", "", header)
			d.run("start", id)
			stream.send("hi\n")
			check(t, stream.conn.CloseWrite())
			return stream.finish()
		}
		for status, header := range map[int]http.Header{http.StatusSwitchingProtocols: upgrade, http.StatusOK: nil} {
			got := attach(d, header)
			equal(t, "answer, against the engine's", got, attach(d.direct(h), header))
			equal(t, "status", got.Status, status)
			equal(t, "stream", got.Body, stdoutFrame("hi\n"))
		}
	})
}

func TestAttachOverWebSocket(t *testing.T) {
	sharedCluster(t).onEachHost(t, func(t *testing.T, d *client, h *lab.Host) {
		path := api + "/containers/" + d.detach("cat", "-i", on(h)) + "/attach/ws?stream=1&stdin=1&stdout=1&stderr=1"
		handshake := http.Header{
			"Connection":            {"Upgrade"},
			"Upgrade":               {"websocket"},
			"Sec-Websocket-Version": {"13"},
			"Sec-Websocket-Key":     {"c2hvYWwgb2YgZW5naW5lcw=="},
		}
		socket := d.call("GET", path, "", handshake)
		if socket.StatusCode != http.StatusSwitchingProtocols {
			t.Fatalf("handshake: %+v", socket.finish())
		}
		// A whole binary frame of three bytes each way. A client's has a mask, here of zeros.
		socket.send("\x82\x83\x00\x00\x00\x00hi\n")
		equal(t, "frame", socket.read(5), "\x82\x03hi\n")

		handshake.Set("Origin", "http://page.example")
		equal(t, "status for a web page", d.call("GET", path, "", handshake).StatusCode, http.StatusForbidden)
	})
}

func TestWaitAnswersBeforeTheStart(t *testing.T) {
	sharedCluster(t).onEachHost(t, func(t *testing.T, d *client, h *lab.Host) {
		id := d.run("create", on(h), busybox, "sh", "-c", "exit 5")
		wait := d.call("POST", api+"/containers/"+id+"/wait?condition=next-exit", "", nil)
		equal(t, "status", wait.StatusCode, http.StatusOK)
		d.run("start", id)
		contains(t, wait.finish().Body, `"StatusCode":5`)
	})
}

func TestLogsFollow(t *testing.T) {
	sharedCluster(t).onEachHost(t, func(t *testing.T, d *client, h *lab.Host) {
		id := d.detach("echo one; until [ -e /more ]; do sleep 0.05; done; echo two >&2", on(h))
		logs := d.start("logs", "--follow", id)
		logs.expect("one\n")
		d.run("exec", "--detach", id, "touch", "/more")
		equal(t, "exit status", logs.wait(), 0)
		equal(t, "followed", logs.output(), "one\ntwo\n")
		equal(t, "last line", d.try("logs", "--tail=1", id), result{Stderr: "two\n"})
	})
}

func TestCopyInAndOut(t *testing.T) {
	sharedCluster(t).onEachHost(t, func(t *testing.T, d *client, h *lab.Host) {
		id, content := d.idle(on(h)), strings.Repeat(rand.Text(), 100_000)
		sent, back := filepath.Join(t.TempDir(), "sent"), filepath.Join(t.TempDir(), "back")
		check(t, os.WriteFile(sent, []byte(content), 0o600))

		d.run("cp", sent, id+":/tmp")
		d.run("cp", id+":/tmp/sent", back)
		got, err := os.ReadFile(back)
		check(t, err)
		if string(got) != content {
			t.Errorf("the %d bytes that came back are not the %d sent", len(got), len(content))
		}
		equal(t, "copy of a missing file", d.try("cp", id+":/absent", back), d.direct(h).try("cp", id+":/absent", back))
	})
}

func TestTopAndStats(t *testing.T) {
	c := sharedCluster(t)
	d := c.client(t)
	var names, want []string
	for _, h := range c.Hosts {
		name := d.name(h.Name)
		d.idle(on(h), "--name", name, "-m", "64m")
		contains(t, d.run("top", name), "sleep 3000")
		names, want = append(names, name), append(want, name+" 1")
	}

	got := d.run(append([]string{"stats", "--no-stream", "--format", "{{.Name}} {{.PIDs}}"}, names...)...)
	equal(t, "one reading", sorted(lines(got)), want)

	live := d.start("stats", "--format", "{{.Name}} {{.PIDs}}")
	for _, row := range want {
		live.expect(row)
	}
}
