package agent

import (
	"context"
	"errors"
	"net"
	"sync"
	"syscall"
	"time"
)

// ProbeInterval is the time between probes.
const ProbeInterval = 200 * time.Millisecond

// A kernel answers a TCP connection by itself, with a refusal if nothing listens. So a host
// whose agent or engine is being restarted answers, and one that is down or cut off does not.

// HostAnswers reports whether the host of addr answers any of a number of probes. Each is a new
// connection, so none waits out the backoff of another's lost packet. They are counted and
// not timed, so that a pause of this process does not pass for silence.
func HostAnswers(ctx context.Context, addr string, probes int) bool {
	var underWay sync.WaitGroup
	defer underWay.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	answered := make(chan struct{}, probes)
	for range probes {
		underWay.Go(func() {
			if probeOnce(ctx, addr) {
				answered <- struct{}{}
			}
		})
		select {
		case <-answered:
			return true
		case <-ctx.Done():
			return false
		case <-time.After(ProbeInterval):
		}
	}
	return len(answered) > 0
}

func probeOnce(ctx context.Context, addr string) bool {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err == nil {
		_ = conn.Close()
	}
	return err == nil || errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, syscall.ECONNRESET)
}
