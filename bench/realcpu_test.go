package bench

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"
)

// A cpuMeter adds up what a manager and its agents spend on jobs. Unlike a difference between
// two durations, that hardly depends on how the engine fares.
type cpuMeter struct {
	spent time.Duration
	jobs  int
}

// during returns a try that adds to the meter.
func (m *cpuMeter) during(b *testing.B, d *deployment, try func() time.Duration) func() time.Duration {
	return func() time.Duration {
		before := d.cpuTime(b)
		took := try()
		m.spent += d.cpuTime(b) - before
		m.jobs++
		return took
	}
}

func (m *cpuMeter) millisecondsPerJob() float64 { return m.spent.Seconds() * 1000 / float64(m.jobs) }

func (d *deployment) cpuTime(b *testing.B) (total time.Duration) {
	b.Helper()
	// See proc_pid_stat(5). The program's name, which is the second field, has no space.
	const userField, systemField, tick = 13, 14, 10 * time.Millisecond
	for _, p := range d.processes {
		stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", p.PID()))
		succeed(b, err)
		for _, field := range strings.Fields(string(stat))[userField : systemField+1] {
			ticks, err := strconv.Atoi(field)
			succeed(b, err)
			total += time.Duration(ticks) * tick
		}
	}
	return total
}
