package e2e

import (
	"context"
	"io"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/docker/go-units"

	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/lab"
)

// BenchmarkGateway times a download from a container to the manager's machine: straight from the
// node, through the gateway, and through a plain relay in its place. Run it without -race:
//
//	go test ./e2e -run '^$' -bench Gateway -benchtime 9x -timeout 10m
func BenchmarkGateway(b *testing.B) {
	const gateway, relay = "127.0.0.1:9000", "127.0.0.1:9001"
	ctx, c := b.Context(), startLab(b, lab.HostSpec{Engine: lab.Classic})
	direct := c.Hosts[0].Addr().String() + ":9000"

	c.form(b)
	c.client(b).run("run", "-d", "-p", "9000:9000", busybox,
		"nc", "-ll", "-p", "9000", "-e", "dd", "if=/dev/zero", "bs=1M")
	await.NoError(b, func() error { return download(ctx, c.Hub, direct, 1) })

	relayBinary := filepath.Join(b.TempDir(), "relay")
	check(b, exec.Command("go", "build", "-o", relayBinary, "./testdata/relay").Run())
	_, err := c.Hub.Start("relay", relayBinary, relay, direct)
	check(b, err)
	await.NoError(b, func() error { return download(ctx, c.Hub, relay, 1) })

	paths, rates := []string{direct, gateway, relay}, map[string][]float64{}
	for b.Loop() {
		for _, addr := range paths {
			began := time.Now()
			check(b, download(ctx, c.Hub, addr, units.GiB))
			rates[addr] = append(rates[addr], units.GiB/units.MiB/time.Since(began).Seconds())
		}
		paths = append(paths[1:], paths[0]) // each goes first in turn
	}
	b.Logf("MiB/s direct %.0f, gateway %.0f, relay %.0f", rates[direct], rates[gateway], rates[relay])
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(rates[direct]), "direct-MiB/s")
	b.ReportMetric(median(rates[gateway]), "gateway-MiB/s")
	b.ReportMetric(median(rates[relay]), "relay-MiB/s")
	b.ReportMetric(median(rates[gateway])/median(rates[direct]), "of-direct")
	b.ReportMetric(median(rates[gateway])/median(rates[relay]), "of-relay")
}

func download(ctx context.Context, to *lab.Machine, addr string, size int) error {
	conn, err := to.DialContext(ctx, "tcp", addr)
	if err != nil {
		return err
	}
	defer conn.Close()
	buffer := make([]byte, min(size, units.MiB)) // io.Discard's is so small that the client would set the pace
	for ; size > 0 && err == nil; size -= len(buffer) {
		_, err = io.ReadFull(conn, buffer)
	}
	return err
}
