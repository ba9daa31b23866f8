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

func (r *runner) top(c *call, ctr *storedContainer) error {
	if !ctr.running() {
		return r.dialect.notRunning(ctr)
	}
	started, command := ctr.started.Format("15:04"), strings.Join(ctr.command(), " ")
	return c.reply(http.StatusOK, container.TopResponse{
		Titles:    []string{"UID", "PID", "PPID", "C", "STIME", "TTY", "TIME", "CMD"},
		Processes: [][]string{{"root", strconv.Itoa(mainPID), "1", "0", started, "?", "00:00:00", command}},
	})
}

func (s *streamer) stats(c *call) error {
	w, err := s.watch(c.name, (*storedContainer).removal)
	if err != nil {
		return err
	}
	c.beginStream(jsonType)
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for {
		s.mu.Lock()
		sample := s.sample(w.ctr)
		_, removed := w.until()
		s.mu.Unlock()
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
func (s *streamer) sample(ctr *storedContainer) container.StatsResponse {
	sample := container.StatsResponse{ID: ctr.id, Name: "/" + ctr.name}
	if !ctr.running() {
		return sample
	}
	usage := func(uptime time.Duration) container.CPUStats {
		return container.CPUStats{
			CPUUsage:    container.CPUUsage{TotalUsage: uint64(uptime / 100)},
			SystemUsage: uint64(uptime) * uint64(s.opts.CPUs),
			OnlineCPUs:  uint32(s.opts.CPUs),
		}
	}
	sample.Read = s.clock.tick()
	sample.PreRead = sample.Read.Add(-time.Second)
	uptime := sample.Read.Sub(ctr.started)
	sample.PreCPUStats, sample.CPUStats = usage(uptime), usage(uptime+time.Second)
	sample.MemoryStats = container.MemoryStats{Usage: units.MiB, Limit: uint64(cmp.Or(ctr.host.Memory, s.opts.Memory))}
	sample.PidsStats.Current = 1
	return sample
}
