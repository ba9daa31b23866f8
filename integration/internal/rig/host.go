package rig

import (
	"fmt"
	"io/fs"
	"sync"
	"testing"
	"testing/fstest"

	"github.com/shoal-cluster/shoal/internal/cli"
)

// A Host is the /proc of a member's machine, so that no placement depends on how busy the real one is.
// Until SetLoad it is empty, and the node has no measurements.
type Host struct {
	mu          sync.Mutex
	measurable  bool
	cpu, memory int // in percent
	busy, idle  int // ticks so far
}

// SetLoad says what percent of the host's CPU and memory is in use from now on.
func (h *Host) SetLoad(cpu, memory int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.measurable, h.cpu, h.memory = true, cpu, memory
}

// Open has a hundred ticks pass each time that stat is read, so a reading is exact however long it spans.
func (h *Host) Open(name string) (fs.File, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.measurable {
		return nil, fs.ErrNotExist
	}
	if name == "stat" {
		h.busy, h.idle = h.busy+h.cpu, h.idle+100-h.cpu
	}
	return fstest.MapFS{
		"stat":    {Data: fmt.Appendf(nil, "cpu  %d 0 0 %d 0 0 0 0\n", h.busy, h.idle)},
		"meminfo": {Data: fmt.Appendf(nil, "MemTotal: 100 kB\nMemAvailable: %d kB\n", 100-h.memory)},
	}.Open(name)
}

func (h *Host) shoal(t *testing.T, args ...string) *Process {
	return startProcess(t, cli.Program{Proc: h}.Run, args)
}
