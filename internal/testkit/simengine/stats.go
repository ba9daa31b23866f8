package simengine

import (
	"cmp"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/go-units"
)

func (e *Engine) top(c *call, b *box) error {
	if !b.running() {
		return notRunning(b)
	}
	return c.reply(http.StatusOK, container.TopResponse{
		Titles:    []string{"UID", "PID", "PPID", "C", "STIME", "TTY", "TIME", "CMD"},
		Processes: [][]string{{"root", strconv.Itoa(mainPID), "1", "0", b.started.Format("15:04"), "?", "00:00:00", strings.Join(b.command(), " ")}},
	})
}

func (e *Engine) stats(c *call) error {
	w, err := e.watch(c.name, (*box).removal)
	if err != nil {
		return err
	}
	c.beginStream(jsonType)
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for {
		e.mu.Lock()
		sample := e.sample(w.box)
		_, removed := w.until()
		e.mu.Unlock()
		if removed {
			return nil
		}
		c.send(sample)
		if c.query.Has("stream") && !c.flag("stream") {
			return nil
		}
		select {
		case <-ticker.C:
		case <-c.ctx.Done():
			return nil
		}
	}
}

// sample shows a running container using a megabyte and a hundredth of a CPU.
func (e *Engine) sample(b *box) container.StatsResponse {
	sample := container.StatsResponse{ID: b.id, Name: "/" + b.name}
	if !b.running() {
		return sample
	}
	usage := func(uptime time.Duration) container.CPUStats {
		return container.CPUStats{
			CPUUsage:    container.CPUUsage{TotalUsage: uint64(uptime / 100)},
			SystemUsage: uint64(uptime) * uint64(e.opts.CPUs),
			OnlineCPUs:  uint32(e.opts.CPUs),
		}
	}
	sample.Read = e.tick()
	sample.PreRead = sample.Read.Add(-time.Second)
	uptime := sample.Read.Sub(b.started)
	sample.PreCPUStats, sample.CPUStats = usage(uptime), usage(uptime+time.Second)
	sample.MemoryStats = container.MemoryStats{Usage: units.MiB, Limit: uint64(cmp.Or(b.host.Memory, e.opts.Memory))}
	sample.PidsStats.Current = 1
	return sample
}
