// Package testcontainers_test is an ordinary user of testcontainers-go, which knows nothing of
// Shoal. It is a module of its own to keep that library out of Shoal's, and e2e runs it.
package testcontainers_test

import (
	"flag"
	"fmt"
	"io"
	"net/http"
	"testing"

	"github.com/testcontainers/testcontainers-go"
	"github.com/testcontainers/testcontainers-go/network"
	"github.com/testcontainers/testcontainers-go/wait"
)

var abandon = flag.Bool("abandon", false, "leave everything to the reaper, as a run that is killed does")

func TestThreeContainersTalk(t *testing.T) {
	ctx := t.Context()
	shared, err := network.New(ctx)
	check(t, err)
	if !*abandon {
		testcontainers.CleanupNetwork(t, shared)
	}
	run := func(alias, script string, options ...testcontainers.ContainerCustomizer) testcontainers.Container {
		t.Helper()
		options = append(options, network.WithNetwork([]string{alias}, shared), testcontainers.WithCmd("sh", "-ec", script))
		c, err := testcontainers.Run(ctx, "busybox:latest", options...)
		if !*abandon {
			testcontainers.CleanupContainer(t, c, testcontainers.StopTimeout(0))
		}
		check(t, err)
		return c
	}

	// The page is this run's own, so a port that led to another run would show.
	run("store", fmt.Sprintf("echo %s >/tmp/index.html; exec httpd -f -h /tmp", shared.Name),
		testcontainers.WithExposedPorts("80/tcp"), testcontainers.WithWaitStrategy(wait.ForListeningPort("80/tcp")))
	web := run("web", "wget -qO /tmp/index.html http://store/; exec httpd -f -h /tmp",
		testcontainers.WithExposedPorts("80/tcp"), testcontainers.WithWaitStrategy(wait.ForHTTP("/").WithPort("80/tcp")))
	run("reader", "echo read $(wget -qO- http://web/); exec sleep 600",
		testcontainers.WithWaitStrategy(wait.ForLog("read "+shared.Name)))

	url, err := web.PortEndpoint(ctx, "80/tcp", "http")
	check(t, err)
	response, err := http.Get(url)
	check(t, err)
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	check(t, err)
	if string(page) != shared.Name+"\n" {
		t.Errorf("%s serves %q, want %s", url, page, shared.Name)
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
