package bench

import (
	"slices"
	"testing"
	"time"
)

// A contender is one way to do a job.
type contender struct {
	name string
	// try does the job once, and returns how long the part that counts took.
	try   func() time.Duration
	times []time.Duration
}

// compete gives each contender so many tries an iteration. They take turns, in an order that
// changes, so that neither a drifting machine nor what another leaves behind favours one.
func compete(b *testing.B, rounds int, contenders ...*contender) {
	b.Helper()
	for b.Loop() {
		for round := range rounds {
			for _, c := range turns(round, contenders) {
				c.times = append(c.times, c.try())
			}
		}
	}
	b.ReportMetric(0, "ns/op")
	for _, c := range contenders {
		b.Logf("%s: %d tries from %.3f to %.3f s, quartiles %.3f, %.3f and %.3f s",
			c.name, len(c.times), c.quantile(0), c.quantile(1), c.quantile(0.25), c.median(), c.quantile(0.75))
	}
}

// turns mirrors every other round, and then lets the next contender begin.
func turns(round int, contenders []*contender) []*contender {
	first := round / 2 % len(contenders)
	order := slices.Concat(contenders[first:], contenders[:first])
	if round%2 == 1 {
		slices.Reverse(order)
	}
	return order
}

// median is in seconds.
func (c *contender) median() float64 { return c.quantile(0.5) }

func (c *contender) quantile(q float64) float64 {
	sorted := slices.Sorted(slices.Values(c.times))
	at := q * float64(len(sorted)-1)
	below := int(at)
	low, high := sorted[below].Seconds(), sorted[min(below+1, len(sorted)-1)].Seconds()
	return low + (high-low)*(at-float64(below))
}

func timeOf(job func()) time.Duration {
	began := time.Now()
	job()
	return time.Since(began)
}
