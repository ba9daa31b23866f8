package bench

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"testing"
	"time"

	"github.com/docker/docker/api/types"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/client"
	"github.com/docker/docker/pkg/stdcopy"
	"github.com/docker/go-units"

	"github.com/shoal-cluster/shoal/internal/testkit/lab"
)

const (
	// An engine reads a log a line at a time, which is far slower than its other streams.
	logBytes, logLineBytes = 16 * units.MiB, 128
	bulkBytes              = 256 * units.MiB
)

// BenchmarkRealStreams measures the throughput of logs, cp and attach through Shoal, and straight
// from the same engine. The client is the SDK, so that the CLI's start-up hides no difference.
func BenchmarkRealStreams(b *testing.B) {
	c := newRealCluster(b, 1)
	d := c.deploy(b, c.Hosts[0])
	shoalURL, directURL := d.url, c.Hosts[0].EngineURL()

	c.docker(b, shoalURL, "run", "--name=logger", "--pull=never", "--detach", lab.Image,
		"sh", "-c", fmt.Sprintf("yes %0*d | head -c %d", logLineBytes-1, 0, logBytes))
	c.docker(b, shoalURL, "wait", "logger")
	c.docker(b, shoalURL, "run", "--name=shell", "--pull=never", "--detach", "--interactive",
		"--log-driver=none", lab.Image)
	c.docker(b, shoalURL, "exec", "shell", "dd", "if=/dev/zero", "of=/bulk", "bs=1M",
		fmt.Sprint("count=", bulkBytes/units.MiB))
	archive := bulkArchive(b)

	for _, stream := range []struct {
		name string
		size float64
		move func(context.Context, *client.Client) error
	}{
		{"logs", logBytes, readLogs},
		{"cp-out", bulkBytes, copyOut},
		{"cp-in", bulkBytes, func(ctx context.Context, api *client.Client) error {
			chunked := struct{ io.Reader }{bytes.NewReader(archive)} // as from the CLI, which knows no length
			return api.CopyToContainer(ctx, "shell", "/tmp", chunked, container.CopyToContainerOptions{})
		}},
		{"attach-out", bulkBytes, readAttached},
		{"attach-in", bulkBytes, writeAttached},
	} {
		b.Run(stream.name, func(b *testing.B) {
			through := func(name, url string) *contender {
				api := apiClient(b, url)
				return &contender{name: name, try: func() time.Duration {
					return timeOf(func() { succeed(b, stream.move(b.Context(), api)) })
				}}
			}
			shoal, direct := through("shoal", shoalURL), through("direct", directURL)
			var cpu cpuMeter
			shoal.try = cpu.during(b, d, shoal.try)
			compete(b, 7, shoal, direct)
			b.ReportMetric(stream.size/units.MiB/shoal.median(), "shoal-MiB/s")
			b.ReportMetric(stream.size/units.MiB/direct.median(), "direct-MiB/s")
			b.ReportMetric(cpu.millisecondsPerJob()/(stream.size/units.MiB), "shoal-cpu-ms/MiB")
			b.ReportMetric(direct.median()/shoal.median(), "of-direct-rate")
		})
	}
}

func bulkArchive(b *testing.B) []byte {
	b.Helper()
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	succeed(b, w.WriteHeader(&tar.Header{Name: "bulk", Mode: 0o644, Size: bulkBytes}))
	_, err := w.Write(make([]byte, bulkBytes))
	succeed(b, err)
	succeed(b, w.Close())
	return archive.Bytes()
}

func readLogs(ctx context.Context, api *client.Client) error {
	logs, err := api.ContainerLogs(ctx, "logger", container.LogsOptions{ShowStdout: true})
	if err != nil {
		return err
	}
	defer logs.Close()
	return readStdout(logs, logBytes)
}

func copyOut(ctx context.Context, api *client.Client) error {
	archive, _, err := api.CopyFromContainer(ctx, "shell", "/bulk")
	if err != nil {
		return err
	}
	defer archive.Close()
	_, err = io.Copy(&quota{bulkBytes}, archive)
	return wantFilled(err)
}

func readAttached(ctx context.Context, api *client.Client) error {
	shell, err := attachShell(ctx, api)
	if err != nil {
		return err
	}
	defer shell.Close()
	if _, err := fmt.Fprintf(shell.Conn, "dd if=/dev/zero bs=1M count=%d\n", bulkBytes/units.MiB); err != nil {
		return err
	}
	return readStdout(shell.Reader, bulkBytes)
}

func writeAttached(ctx context.Context, api *client.Client) error {
	shell, err := attachShell(ctx, api)
	if err != nil {
		return err
	}
	defer shell.Close()
	// The first echo shows that the shell has stopped reading, and the second that dd has had all.
	_, err = fmt.Fprintf(shell.Conn, "echo; dd of=/dev/null bs=1M count=%d iflag=fullblock && echo\n",
		bulkBytes/units.MiB)
	if err != nil {
		return err
	}
	if err := readStdout(shell.Reader, 1); err != nil {
		return err
	}
	mebibyte := make([]byte, units.MiB)
	for range bulkBytes / units.MiB {
		if _, err := shell.Conn.Write(mebibyte); err != nil {
			return err
		}
	}
	return readStdout(shell.Reader, 1)
}

func attachShell(ctx context.Context, api *client.Client) (types.HijackedResponse, error) {
	return api.ContainerAttach(ctx, "shell", container.AttachOptions{Stream: true, Stdin: true, Stdout: true})
}

func readStdout(multiplexed io.Reader, size int) error {
	_, err := stdcopy.StdCopy(&quota{size}, io.Discard, multiplexed)
	return wantFilled(err)
}

var errFilled = errors.New("all bytes have arrived")

// A quota discards what is written to it, and ends the copy once it has had enough.
type quota struct{ left int }

func (q *quota) Write(p []byte) (int, error) {
	if q.left -= len(p); q.left <= 0 {
		return len(p), errFilled
	}
	return len(p), nil
}

// wantFilled fails a copy that ended before its quota was met.
func wantFilled(err error) error {
	if errors.Is(err, errFilled) {
		return nil
	}
	return cmp.Or(err, io.ErrUnexpectedEOF)
}
