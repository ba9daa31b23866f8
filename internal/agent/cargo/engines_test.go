package cargo_test

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/sirupsen/logrus/hooks/test"

	"github.com/shoal-cluster/shoal/internal/agent"
	"github.com/shoal-cluster/shoal/internal/store/identity"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/lab"
	"github.com/shoal-cluster/shoal/internal/testkit/lab/labtest"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%.2000s", what, diff)
	}
}

// host is a real engine, with an agent that runs in the test's process.
type host struct {
	*lab.Host
	agent.Node
	manager *agent.Client
	kept    string
}

func startHosts(t *testing.T, engines ...lab.Engine) (hosts []host) {
	var specs []lab.HostSpec
	for _, engine := range engines {
		specs = append(specs, lab.HostSpec{Engine: engine})
	}
	authority, err := identity.NewAuthority()
	check(t, err)
	manager := agent.NewClient(authority, identity.NewKey())
	for _, h := range labtest.Start(t, specs...).Hosts {
		config := agent.Config{Key: identity.NewKey(), Token: authority.Token(), LogsFolder: t.TempDir()}
		config.Log, _ = test.NewNullLogger()
		config.Engine, err = agent.ParseEngine(h.EngineURL())
		check(t, err)
		server, err := agent.NewServer(config)
		check(t, err)
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		check(t, err)
		var running sync.WaitGroup
		running.Go(func() { _ = server.Serve(t.Context(), listener) })
		running.Go(func() { _ = server.SweepLogs(t.Context()) })
		t.Cleanup(running.Wait)
		node := agent.Node{ID: identity.KeyID(config.Key), Addr: listener.Addr().String()}
		hosts = append(hosts, host{h, node, manager, config.LogsFolder})
	}
	return hosts
}

func (h host) docker(t *testing.T, args ...string) string {
	t.Helper()
	out, err := h.Output(t.Context(), "docker", append([]string{"--host", h.EngineURL()}, args...)...)
	check(t, err)
	return out
}

func (h host) create(t *testing.T, args ...string) string {
	t.Helper()
	return h.docker(t, append([]string{"create", "--network=none"}, args...)...)
}

func (h host) run(t *testing.T, id string) {
	t.Helper()
	h.docker(t, "start", id)
	equal(t, "exit code", h.docker(t, "wait", id), "0")
}

func (h host) carry(t *testing.T, id string, to host, into string) {
	t.Helper()
	_, err := h.manager.Carry(t.Context(), agent.Transfer{
		From: h.Node, To: to.Node, Cargo: agent.Cargo{Container: id}, Into: agent.Cargo{Container: into},
	}, nil)
	check(t, err)
}

func (h host) diff(t *testing.T, id string) []string {
	t.Helper()
	return slices.Sorted(strings.Lines(h.docker(t, "diff", id) + "\n"))
}

func (h host) logs(t *testing.T, id, query string) string {
	t.Helper()
	values, err := url.ParseQuery(query)
	check(t, err)
	response, err := h.manager.Logs(t.Context(), h.Node, id, "1.41", values, false)
	check(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	check(t, err)
	if response.StatusCode != http.StatusOK {
		return response.Status
	}
	return string(body)
}

// Each engine sends to the next, so each is once the source and once the target.
func TestOnRealEngines(t *testing.T) {
	hosts := startHosts(t, lab.Old, lab.Classic, lab.Containerd)
	for _, h := range hosts {
		id := h.create(t, lab.Image, "sh", "-ec", imageScript)
		h.run(t, id)
		h.docker(t, "commit", id, "base")
	}
	for i, from := range hosts {
		to := hosts[(i+1)%len(hosts)]
		t.Run(fmt.Sprint(from.Spec.Engine, " to ", to.Spec.Engine), func(t *testing.T) {
			t.Run("files", func(t *testing.T) { testFiles(t, from, to) })
			t.Run("nothing", func(t *testing.T) { testNothingToCarry(t, from) })
			t.Run("logs", func(t *testing.T) { testLogs(t, from, to, "--tty=false") })
			t.Run("terminal", func(t *testing.T) { testLogs(t, from, to, "--tty") })
			t.Run("volume", func(t *testing.T) { testVolume(t, from, to) })
		})
	}
}

const (
	imageScript = `mkdir -p /t/gone/deep /t/opaque /t/folder /t/owned /run /var; cd /t; ln -s ../run /var/run
		ln -s owned link
		for f in gone/deep/f opaque/old folder/f file owned/gone edited same; do
			echo image > $f; touch -t 200001010000 $f
		done`
	// changeScript makes the changes at its first run, and describes the files at each.
	changeScript = `cd /t; if [ ! -e new ]; then
			rm -r gone opaque folder file link owned/gone; mkdir opaque file link; echo 1 > opaque/new; echo 2 > file/f
			echo 3 > folder; echo 4 >> edited; echo 5 > new; ln new new2; ln same same2; ln -s /nowhere sym; mkfifo fifo
			echo 6 > "$(printf 'not\377utf8')"; echo 7 > /data/v; chown 12:34 owned new; chmod 4750 new; chmod 1711 owned
			touch -t 200102030405 owned
			ln -s /socket /dev/log; syslogd -O /dev/null; until [ -S /socket ]; do sleep 0.1; done
		fi
		find /t | sort | while read -r f; do stat -c '%N %F %a %u:%g %Y' "$f"; [ ! -f "$f" ] || cat "$f"; done
		stat -c %h new`
)

func testFiles(t *testing.T, from, to host) {
	bound := t.TempDir()
	args := []string{"-v=/data", "-v=" + bound + ":/var/run/bound", "--tmpfs=/scratch", "base", "sh", "-ec", changeScript}
	original, copied := from.create(t, args...), to.create(t, args...)
	from.run(t, original)
	check(t, os.Chmod(bound, 0o701))
	from.carry(t, original, to, copied)

	equal(t, "changes", slices.Sorted(slices.Values(append(to.diff(t, copied), "A /socket\n"))), from.diff(t, original))
	info, err := os.Stat(bound)
	check(t, err)
	equal(t, "the mode of a folder that is bound through a link", info.Mode().Perm(), 0o701)
	to.run(t, copied)
	described := from.logs(t, original, "stdout=1")
	equal(t, "the files at both runs", to.logs(t, copied, "stdout=1"), described+described)
}

func testNothingToCarry(t *testing.T, h host) {
	weigh := func(id string) (agent.Weight, error) {
		return h.manager.Weigh(t.Context(), h.Node, agent.Cargo{Container: id}, 0)
	}
	fresh := h.create(t, "-v", "/data", "--workdir=/new/work", "base", "true")
	silent := h.create(t, "--read-only", "--log-driver=none", "-v", "/t/data", "base", "echo", "lost")
	h.run(t, silent)
	for _, id := range []string{fresh, silent} {
		weight, err := weigh(id)
		check(t, err)
		equal(t, "weight", weight, agent.Weight{Empty: true})
	}

	unreadable := h.create(t, "--log-driver=gelf", "--log-opt=gelf-address=udp://127.0.0.1:12201",
		"--log-opt=cache-disabled=true", "base", "true")
	h.run(t, unreadable)
	if _, err := weigh(unreadable); !errors.Is(err, agent.ErrLogsUnreadable) {
		t.Errorf("error = %v, want ErrLogsUnreadable", err)
	}
}

const logScript = `echo one; echo '2001-02-03T04:05:06.000000007Z  printed'; echo; echo two >&2
	head -c 40000 /dev/zero | tr '\0' x; echo; printf 2`

func testLogs(t *testing.T, from, to host, tty string) {
	args := []string{tty, "--label=a=b c", "--log-opt=labels=a", "base", "sh", "-c", logScript}
	original, copied := from.create(t, args...), to.create(t, args...)
	from.run(t, original)
	from.run(t, original)
	from.carry(t, original, to, copied)

	const both = "stdout=1&stderr=1"
	middle := from.docker(t, "inspect", "--format={{.State.StartedAt}}", original)
	middle, err := from.Output(t.Context(), "date", "--date", middle, "+%s.%N")
	check(t, err)
	queries := []string{
		"", "stdout=1", "stderr=true", both + "&timestamps=1", both + "&details=1&follow=1",
		both + "&since=" + middle, both + "&until=" + middle, both + "&tail=12&until=" + middle, "stderr=1&tail=2",
	}
	for _, tail := range []string{"0", "1", "3", "9", "15", "100", "all", "-1"} {
		queries = append(queries, both+"&timestamps=1&details=1&tail="+tail)
	}
	for _, query := range queries {
		equal(t, query, to.logs(t, copied, query), from.logs(t, original, query))
	}

	// A run makes eight messages.
	to.run(t, copied)
	own := to.logs(t, copied, both+"&tail=8")
	equal(t, "a tail across both", to.logs(t, copied, both+"&tail=11"), from.logs(t, original, both+"&tail=3")+own)

	back := from.create(t, args...)
	to.carry(t, copied, from, back)
	equal(t, "after a second move", from.logs(t, back, both+"&timestamps=1"), to.logs(t, copied, both+"&timestamps=1"))

	to.docker(t, "rm", copied)
	await.Equal(t, "whether the removed container's logs have gone", true, func() bool {
		_, err := os.Stat(filepath.Join(to.kept, copied))
		return errors.Is(err, os.ErrNotExist)
	})
}

func testVolume(t *testing.T, from, to host) {
	volume := agent.Cargo{Volume: from.Name}
	from.run(t, from.create(t, "-v", from.Name+":/v", "base", "sh", "-c", "echo data > /v/f"))
	to.docker(t, "volume", "create", "--label=shoal.move=m", from.Name)
	weight, err := from.manager.Weigh(t.Context(), from.Node, volume, 0)
	check(t, err)
	digest, err := from.manager.Carry(t.Context(),
		agent.Transfer{From: from.Node, To: to.Node, Cargo: volume, Into: volume, Move: "m"}, nil)
	check(t, err)
	equal(t, "digest", digest, weight.Digest)
	equal(t, "content", to.docker(t, "run", "--network=none", "-v", from.Name+":/v", "base", "cat", "/v/f"), "data")
}
