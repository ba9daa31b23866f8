// Package knock finds out whether a host is there, whatever runs on it.
//
// A kernel answers a TCP connection by itself, with a refusal if nothing listens. So a host
// whose agent or engine is being restarted answers, and one that is down or cut off does not.
package knock

import (
	"context"
	"errors"
	"net"
	"sync"
	"syscall"
	"time"
)

// Interval is the time between knocks.
const Interval = 200 * time.Millisecond

// Answers reports whether the host of addr answers any of a number of knocks. Each is a new
// connection, so none waits out the backoff of another's lost packet. They are counted and
// not timed, so that a pause of this process does not pass for silence.
func Answers(ctx context.Context, addr string, knocks int) bool {
	var underWay sync.WaitGroup
	defer underWay.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	answered := make(chan struct{}, knocks)
	for range knocks {
		underWay.Go(func() {
			if once(ctx, addr) {
				answered <- struct{}{}
			}
		})
		select {
		case <-answered:
			return true
		case <-ctx.Done():
			return false
		case <-time.After(Interval):
		}
	}
	return len(answered) > 0
}

func once(ctx context.Context, addr string) bool {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err == nil {
		_ = conn.Close()
	}
	return err == nil || errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, syscall.ECONNRESET)
}
