// Package testcontainers_test is an ordinary user of testcontainers-go, which knows nothing of
// Shoal. It is a module of its own to keep that library out of Shoal's, and e2e runs it.
package testcontainers_test

import (
	"flag"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/testcontainers/testcontainers-go"
	"github.com/testcontainers/testcontainers-go/network"
	"github.com/testcontainers/testcontainers-go/wait"
)

const busybox = "busybox:latest"

var abandon = flag.Bool("abandon", false, "leave everything to the reaper, as a run that is killed does")

func TestThreeContainersTalk(t *testing.T) { talk(t, nil) }

// On a cluster with these zones, each engine then has a turn, and the reaper has work beyond its own node.
func TestTheyTalkInEachZone(t *testing.T) {
	for _, zone := range []string{"a", "b", "c"} {
		talk(t, map[string]string{"constraint:zone=": zone})
	}
}

func talk(t *testing.T, env map[string]string) {
	shared, err := network.New(t.Context())
	check(t, err)
	if !*abandon {
		testcontainers.CleanupNetwork(t, shared)
	}
	as := func(alias string) testcontainers.ContainerCustomizer {
		return network.WithNetwork([]string{alias}, shared)
	}
	withEnv := testcontainers.WithEnv(env)

	// The page is this run's own, so a port that led to another run would show.
	run(t, busybox, "echo "+shared.Name+" >/tmp/index.html; exec httpd -f -h /tmp", as("store"), withEnv,
		testcontainers.WithExposedPorts("80/tcp"), testcontainers.WithWaitStrategy(wait.ForListeningPort("80/tcp")))
	serves(t, shared.Name, busybox, "wget -qO /tmp/index.html http://store/", as("web"), withEnv)
	run(t, busybox, "echo read $(wget -qO- http://web/); exec sleep 600", as("reader"), withEnv,
		testcontainers.WithWaitStrategy(wait.ForLog("read "+shared.Name)))
}

func TestABuiltImageReadsAVolume(t *testing.T) {
	dir := t.TempDir()
	check(t, os.WriteFile(filepath.Join(dir, "Dockerfile"), []byte("FROM "+busybox+"\nRUN echo built >/built"), 0o600))
	volume := testcontainers.WithMounts(testcontainers.VolumeMount("data-"+testcontainers.SessionID(), "/data"))
	run(t, busybox, "cp /copied /data/", volume, testcontainers.WithWaitStrategy(wait.ForExit()),
		testcontainers.WithFiles(testcontainers.ContainerFile{
			Reader: strings.NewReader("copied"), ContainerFilePath: "/copied", FileMode: 0o644,
		}))
	serves(t, "built copied", "", "echo $(cat /built /data/copied) >/tmp/index.html", volume,
		testcontainers.WithDockerfile(testcontainers.FromDockerfile{Context: dir}))
}

func run(t *testing.T, image, script string, options ...testcontainers.ContainerCustomizer) testcontainers.Container {
	t.Helper()
	c, err := testcontainers.Run(t.Context(), image, append(options, testcontainers.WithCmd("sh", "-ec", script))...)
	if !*abandon {
		testcontainers.CleanupContainer(t, c, testcontainers.StopTimeout(0))
	}
	check(t, err)
	return c
}

// serves runs a web server whose page a script writes, and checks the page at its published port.
func serves(t *testing.T, want, image, script string, options ...testcontainers.ContainerCustomizer) {
	t.Helper()
	web := run(t, image, script+"; exec httpd -f -h /tmp", append(options,
		testcontainers.WithExposedPorts("80/tcp"), testcontainers.WithWaitStrategy(wait.ForHTTP("/").WithPort("80/tcp")))...)
	url, err := web.PortEndpoint(t.Context(), "80/tcp", "http")
	check(t, err)
	response, err := http.Get(url)
	check(t, err)
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	check(t, err)
	if string(page) != want+"\n" {
		t.Errorf("%s serves %q, want %s", url, page, want)
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
