package cli

import (
	"bufio"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/creack/pty"

	"github.com/shoal-cluster/shoal/internal/testkit/await"
)

func awaitList(t *testing.T, want string, args ...string) {
	t.Helper()
	await.Equal(t, "the list", want, func() string { return succeed(t, append([]string{"list"}, args...)...) })
}

func TestManagerAndAgent(t *testing.T) {
	t.Parallel()
	dir := newDir(t)
	manager, dockerHost := startManager(t, manage(dir, "--debug"))
	if want := "unix://" + dir + "/shoal.sock"; dockerHost != want {
		t.Errorf("DOCKER_HOST = %s, want %s", dockerHost, want)
	}
	check(t, ping(dockerHost, nil))
	start(t, manage(dir)...).wantFailure(t, "in use by another shoal process")

	url := succeed(t, "token", "--data-dir", dir)
	agent, addr := startAgent(t, join(newDir(t), "--debug", url))
	awaitList(t, addr, url)
	agent.stop(t)
	awaitList(t, "", "--data-dir", dir)
	manager.stop(t)

	if _, err := os.Stat(filepath.Join(dir, "shoal.sock")); err == nil {
		t.Error("the socket is left behind")
	}
	said := manager.stdout.String() + manager.stderr.String() + agent.stdout.String() + agent.stderr.String()
	if strings.Contains(said, url[20:40]) || !strings.Contains(said, "shoal token") {
		t.Errorf("want a pointer to `shoal token`, and no token, in:\n%s", said)
	}
}

func TestManagerOffersItsOwnEngine(t *testing.T) {
	t.Parallel()
	dir := newDir(t)
	manager, _ := startManager(t, manage(dir, "--engine", absentEngine(dir)))
	awaitList(t, manager.awaitMatch(t, &manager.stderr, `tls="(\S+)"`), "--data-dir", dir)
}

func TestJoinLineIsShownOnATerminal(t *testing.T) {
	t.Parallel()
	screen, terminal, err := pty.Open()
	check(t, err)
	defer screen.Close()
	dir, done := newDir(t), make(chan struct{})
	go func() {
		defer close(done)
		defer terminal.Close()
		Run(t.Context(), manage(dir), terminal, io.Discard)
	}()
	t.Cleanup(func() { <-done })

	line, err := bufio.NewReader(screen).ReadString('\r')
	check(t, err)
	if want := "shoal join " + succeed(t, "token", "--data-dir", dir) + "\r"; line != want {
		t.Errorf("printed %q, want %q", line, want)
	}
}

func TestCreateBeforeManage(t *testing.T) {
	t.Parallel()
	dir := newDir(t)
	url := succeed(t, "create", "--data-dir", dir, "--advertise", "192.0.2.1")
	token, seed, _ := strings.Cut(url, "@")
	if seed != "192.0.2.1:7950" {
		t.Errorf("the seed is %s", seed)
	}
	for _, command := range []string{"create", "token"} {
		if succeed(t, command, "--data-dir", dir) != url {
			t.Errorf("%s printed another URL", command)
		}
	}

	manager, _ := startManager(t, manage(dir))
	gossip := manager.awaitMatch(t, &manager.stderr, `gossip="(\S+)"`)
	if got := succeed(t, "token", "--data-dir", dir); got != token+"@"+gossip {
		t.Errorf("got %s, want the same token at %s", got, gossip)
	}
}

func TestAgentMovesToAnotherCluster(t *testing.T) {
	t.Parallel()
	agentDir := newDir(t)
	for range 2 {
		dir := newDir(t)
		startManager(t, manage(dir))
		url := succeed(t, "token", "--data-dir", dir)
		agent, addr := startAgent(t, join(agentDir, url))
		awaitList(t, addr, url)
		agent.stop(t)
	}
}

func TestCopyOfADataFolderExits(t *testing.T) {
	t.Parallel()
	dir, agentDir, copyDir := newDir(t), newDir(t), newDir(t)
	startManager(t, manage(dir))
	url := succeed(t, "token", "--data-dir", dir)
	original, addr := startAgent(t, join(agentDir, url))
	awaitList(t, addr, url)

	key, err := os.ReadFile(filepath.Join(agentDir, "node.key"))
	check(t, err)
	check(t, os.WriteFile(filepath.Join(copyDir, "node.key"), key, 0o600))
	start(t, join(copyDir, url)...).wantFailure(t, copyDir+" is a copy")

	awaitList(t, addr, url)
	original.stop(t)
}

func TestTakenPortIsNamed(t *testing.T) {
	t.Parallel()
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	defer taken.Close()
	_, port, _ := net.SplitHostPort(taken.Addr().String())

	dir := newDir(t) // the same each time: a failed start must release it
	start(t, manage(dir, "--tls-port", port)...).wantFailure(t, "--tls-port")
	start(t, manage(dir, "--gossip-port", port)...).wantFailure(t, "--gossip-port")
	start(t, manage(dir, "-H", taken.Addr().String())...).wantFailure(t, "-H "+taken.Addr().String())
}

func TestAgentlessManager(t *testing.T) {
	t.Parallel()
	dir := newDir(t)
	second := "unix://" + dir + "/second.sock"
	manager, first := startManager(t, manage(dir, "-H", "127.0.0.1:0", "-H", second, "file://"+dir+"/engines"))
	check(t, ping(first, nil))
	check(t, ping(second, nil))
	start(t, "token", "--data-dir", dir).wantFailure(t, "holds no cluster")
	manager.stop(t)
}
