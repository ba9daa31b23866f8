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
	last ticks
}

// ticks is the time that all CPUs have spent since boot.
type ticks struct {
	busy, idle float64
	at         time.Time
}

// read returns the memory in use now, and the CPU in use since the last reading.
func (m *loadMeter) read(ctx context.Context) (load Load, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if time.Since(m.last.at) > longestSpan {
		if m.last, err = m.readTicks(); err != nil {
			return load, err
		}
	}
	if !pace.Pause(ctx, shortestSpan-time.Since(m.last.at)) {
		return load, ctx.Err()
	}
	now, err := m.readTicks()
	if err != nil {
		return load, err
	}
	if busy, idle := now.busy-m.last.busy, max(now.idle-m.last.idle, 0); busy > 0 {
		load.CPU = busy / (busy + idle)
	}
	m.last = now
	load.Memory, err = m.readMemory()
	return load, err
}

func (m *loadMeter) readTicks() (ticks, error) {
	stat, err := m.table("stat")
	if err != nil {
		return ticks{}, err
	}
	const user, nice, system, idle, iowait, irq, softirq, steal = 0, 1, 2, 3, 4, 5, 6, 7
	cpu := stat["cpu"]
	if len(cpu) <= steal {
		return ticks{}, errors.New("/proc/stat has no line for all CPUs")
	}
	busy := cpu[user] + cpu[nice] + cpu[system] + cpu[irq] + cpu[softirq] + cpu[steal]
	return ticks{busy: busy, idle: cpu[idle] + cpu[iowait], at: time.Now()}, nil
}

// readMemory returns the share of memory in use. Caches that the kernel would give up count as free.
func (m *loadMeter) readMemory() (float64, error) {
	info, err := m.table("meminfo")
	if err != nil {
		return 0, err
	}
	total, available := info["MemTotal:"], info["MemAvailable:"]
	if len(total) == 0 || len(available) == 0 || total[0] == 0 {
		return 0, errors.New("/proc/meminfo lacks MemTotal or MemAvailable")
	}
	return max(1-available[0]/total[0], 0), nil
}

// table returns the numbers on each line of a file, by the line's first word. prometheus/procfs does not serve: one
// line that it cannot parse fails the whole file, and a container's emulated /proc need not match the kernel's.
func (m *loadMeter) table(name string) (map[string][]float64, error) {
	text, err := fs.ReadFile(m.proc, name)
	if err != nil {
		return nil, fmt.Errorf("read /proc: %w", err)
	}
	rows := map[string][]float64{}
	for line := range strings.Lines(string(text)) {
		key, rest, _ := strings.Cut(line, " ")
		for field := range strings.FieldsSeq(rest) {
			if number, err := strconv.ParseFloat(field, 64); err == nil {
				rows[key] = append(rows[key], number)
			}
		}
	}
	return rows, nil
}
