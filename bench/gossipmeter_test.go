//go:build unix

package bench

import (
	"sync/atomic"
	"testing"

	metrics "github.com/hashicorp/go-metrics/compat"
)

// gossipMeter adds up memberlist's own counters, over all the members in this process.
type gossipMeter struct {
	metrics.BlackholeSink
	udp, tcp gossipTally // messages sent, in bytes after encryption and before IP's headers
	deaths   gossipTally // one for each member that declares another dead
	suspects gossipTally // one for each member that begins to suspect another
}

type gossipTally struct{ count, sum, largest atomic.Int64 }

func newGossipMeter(b *testing.B) *gossipMeter {
	m := new(gossipMeter)
	if _, err := metrics.NewGlobal(&metrics.Config{FilterDefault: true, TimerGranularity: 1}, m); err != nil {
		b.Fatal(err)
	}
	return m
}

func (m *gossipMeter) IncrCounterWithLabels(key []string, value float32, _ []metrics.Label) {
	if len(key) != 3 {
		return
	}
	switch [3]string(key) {
	case [3]string{"memberlist", "udp", "sent"}:
		m.udp.add(int64(value))
	case [3]string{"memberlist", "tcp", "sent"}:
		m.tcp.add(int64(value))
	case [3]string{"memberlist", "msg", "dead"}:
		m.deaths.add(1)
	case [3]string{"memberlist", "msg", "suspect"}:
		m.suspects.add(1)
	}
}

func (t *gossipTally) add(value int64) {
	t.count.Add(1)
	t.sum.Add(value)
	if value > t.largest.Load() {
		t.largest.Store(value)
	}
}
