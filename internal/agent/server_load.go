package agent

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/shoal-cluster/shoal/internal/wire/pace"
)

const (
	// shortestSpan is the least time that a CPU reading covers. The kernel counts only in hundredths of a second.
	shortestSpan = 250 * time.Millisecond
	// longestSpan is the most time that it covers. A mean over more would not describe the present.
	longestSpan = time.Minute
)

// loadMeter measures the load of this machine. It does no work between readings. It is safe for concurrent use.
type loadMeter struct {
	proc fs.FS // what is mounted on /proc

	mu   sync.Mutex
	last sample
}

// A sample is what /proc shows at one moment.
type sample struct {
	busy, idle float64 // the time that all CPUs have spent since boot
	memory     float64 // the share in use; caches that the kernel would give up count as free
	at         time.Time
}

// read returns the memory in use now, and the CPU in use since the last reading.
func (m *loadMeter) read(ctx context.Context) (load Load, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if time.Since(m.last.at) > longestSpan {
		if m.last, err = takeSample(m.proc); err != nil {
			return load, err
		}
	}
	if !pace.Pause(ctx, shortestSpan-time.Since(m.last.at)) {
		return load, ctx.Err()
	}
	now, err := takeSample(m.proc)
	if err != nil {
		return load, err
	}
	if busy, idle := now.busy-m.last.busy, max(now.idle-m.last.idle, 0); busy > 0 {
		load.CPU = busy / (busy + idle)
	}
	m.last, load.Memory = now, now.memory
	return load, nil
}

// takeSample parses /proc itself. prometheus/procfs does not serve: one line that it cannot parse fails the whole file,
// and a container's emulated /proc need not match the kernel's.
func takeSample(proc fs.FS) (sample, error) {
	rows := map[string][]float64{} // the numbers on each line, by the line's first word
	for _, name := range []string{"stat", "meminfo"} {
		text, err := fs.ReadFile(proc, name)
		if err != nil {
			return sample{}, fmt.Errorf("read /proc: %w", err)
		}
		for line := range strings.Lines(string(text)) {
			key, rest, _ := strings.Cut(line, " ")
			for field := range strings.FieldsSeq(rest) {
				if number, err := strconv.ParseFloat(field, 64); err == nil {
					rows[key] = append(rows[key], number)
				}
			}
		}
	}
	const user, nice, system, idle, iowait, irq, softirq, steal = 0, 1, 2, 3, 4, 5, 6, 7
	cpu, total, available := rows["cpu"], rows["MemTotal:"], rows["MemAvailable:"]
	switch {
	case len(cpu) <= steal:
		return sample{}, errors.New("/proc/stat has no line for all CPUs")
	case len(total) == 0 || len(available) == 0 || total[0] == 0:
		return sample{}, errors.New("/proc/meminfo lacks MemTotal or MemAvailable")
	}
	busy := cpu[user] + cpu[nice] + cpu[system] + cpu[irq] + cpu[softirq] + cpu[steal]
	return sample{busy: busy, idle: cpu[idle] + cpu[iowait], memory: max(1-available[0]/total[0], 0), at: time.Now()}, nil
}
