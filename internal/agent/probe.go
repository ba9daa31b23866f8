package agent

import (
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/shoal-cluster/shoal/internal/wire/pace"
)

const (
	// ProbeInterval is the time between probes.
	ProbeInterval = 200 * time.Millisecond
	// QuickProbes is the number of probes for a check that takes a second. An agent sends that many for a manager.
	QuickProbes = 5
)

// HostAnswers reports whether the host of addr answers any of a number of probes.
//
// A probe is a TCP connection attempt, which a kernel answers by itself, with a refusal if nothing listens. So a host
// whose agent or engine is being restarted answers, and one that is down or cut off does not. Each probe is a new
// connection, so that none has to wait for the retransmission of another's lost packet. Probes are counted rather than
// timed, so that a pause of this process is not mistaken for silence.
func HostAnswers(ctx context.Context, addr string, probes int) bool {
	var underWay sync.WaitGroup
	defer underWay.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	var answered atomic.Bool
	for range probes {
		underWay.Go(func() {
			conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
			if err == nil {
				_ = conn.Close()
			}
			if err == nil || errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, syscall.ECONNRESET) {
				answered.Store(true)
				cancel()
			}
		})
		if !pace.Pause(ctx, ProbeInterval) {
			break
		}
	}
	return answered.Load()
}
