package e2e

import (
	"context"
	"io"
	"net"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/shoal-cluster/shoal/internal/testkit/lab"
)

// BenchmarkSocket times a list of containers through a container's socket, and on the manager's own, in turns. It fails
// if the median of the first is more than 2 ms longer. Run it without -race:
//
//	go test ./e2e -run '^$' -bench Socket -benchtime 2000x
func BenchmarkSocket(b *testing.B) {
	const allowed = 2.0 // ms
	c := startLab(b, lab.HostSpec{Engine: lab.Classic})
	c.form(b)
	d := c.client(b)
	socket := d.socketOf(c.Hosts[0], d.idle("-v", "/var/run/docker.sock:/var/run/docker.sock"))

	for _, kind := range []struct {
		name string
		kept bool
		gap  time.Duration // between two calls
	}{
		{"kept", true, 0},
		{"new", false, 5 * time.Millisecond},
		{"new-without-pause", false, 0}, // The agent then has no time to dial ahead.
	} {
		b.Run(kind.name, func(b *testing.B) {
			straight, through := listTimer(b, c.manager.Socket, kind.kept), listTimer(b, socket, kind.kept)
			var straightTimes, throughTimes []float64
			for b.Loop() {
				time.Sleep(kind.gap)
				straightTimes = append(straightTimes, straight())
				time.Sleep(kind.gap)
				throughTimes = append(throughTimes, through())
			}
			added := median(throughTimes) - median(straightTimes)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(median(straightTimes), "straight-ms")
			b.ReportMetric(median(throughTimes), "socket-ms")
			b.ReportMetric(slices.Sorted(slices.Values(throughTimes))[len(throughTimes)*9/10], "socket-p90-ms")
			b.ReportMetric(added, "added-ms")
			if added > allowed {
				b.Errorf("the socket adds %.2f ms", added)
			}
		})
	}
}

// listTimer returns a function that lists the containers at a unix socket, and returns how many milliseconds that took.
func listTimer(b *testing.B, socket string, keepConnection bool) func() float64 {
	web := &http.Client{Transport: &http.Transport{
		DisableKeepAlives: !keepConnection,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", socket)
		},
	}}
	b.Cleanup(web.CloseIdleConnections)
	return func() float64 {
		began := time.Now()
		response, err := web.Get("http://docker/containers/json")
		check(b, err)
		defer response.Body.Close()
		_, err = io.Copy(io.Discard, response.Body)
		took := time.Since(began)
		check(b, err)
		equal(b, "the status", response.StatusCode, http.StatusOK)
		return took.Seconds() * 1000
	}
}
