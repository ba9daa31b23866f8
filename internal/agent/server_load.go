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
)

const (
	// shortestSpan is long enough for a kernel that counts in hundredths of a second.
	shortestSpan = 250 * time.Millisecond
	// longestSpan is how far back a mean may reach and still describe the present.
	longestSpan = time.Minute
)

// Load is the shares of a machine that are in use, each from 0 to 1.
type Load struct {
	CPU    float64 `json:"cpu"`
	Memory float64 `json:"memory"`
}

// LoadMeter does nothing between readings. It is safe for concurrent use.
type LoadMeter struct {
	Proc fs.FS // what is mounted on /proc

	mu   sync.Mutex
	last ticks
}

// ticks is the time that all CPUs have spent since boot.
type ticks struct {
	busy, idle float64
	at         time.Time
}

// Read returns the memory in use now, and the CPU in use since the last reading.
func (m *LoadMeter) Read(ctx context.Context) (r Load, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if time.Since(m.last.at) > longestSpan {
		if m.last, err = m.readTicks(); err != nil {
			return r, err
		}
	}
	select {
	case <-time.After(shortestSpan - time.Since(m.last.at)):
	case <-ctx.Done():
		return r, ctx.Err()
	}
	now, err := m.readTicks()
	if err != nil {
		return r, err
	}
	if busy, idle := now.busy-m.last.busy, max(now.idle-m.last.idle, 0); busy > 0 {
		r.CPU = busy / (busy + idle)
	}
	m.last = now
	r.Memory, err = m.readMemory()
	return r, err
}

func (m *LoadMeter) readTicks() (ticks, error) {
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

// readMemory counts as free the caches that the kernel would give up.
func (m *LoadMeter) readMemory() (float64, error) {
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

// table returns the numbers on each line of a file, by the line's first word.
func (m *LoadMeter) table(name string) (map[string][]float64, error) {
	text, err := fs.ReadFile(m.Proc, name)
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
