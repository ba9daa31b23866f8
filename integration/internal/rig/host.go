package rig

import (
	"encoding/binary"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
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
	routes      string
	busy, idle  int // ticks so far
}

// SetLoad says what percent of the host's CPU and memory is in use from now on.
func (h *Host) SetLoad(cpu, memory int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.measurable, h.cpu, h.memory = true, cpu, memory
}

// SetRoutes gives the host a routing table with these IPv4 ranges.
func (h *Host) SetRoutes(ranges ...string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.routes = "Iface Destination Gateway Flags RefCnt Use Metric Mask\n"
	for _, text := range ranges {
		to := netip.MustParsePrefix(text)
		h.routes += fmt.Sprintf("eth0 %08X 0 1 0 0 0 %08X\n",
			binary.NativeEndian.Uint32(to.Addr().AsSlice()), binary.NativeEndian.Uint32(net.CIDRMask(to.Bits(), 32)))
	}
}

// Open has a hundred ticks pass each time that stat is read, so a reading is exact however long it spans.
func (h *Host) Open(name string) (fs.File, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if name == "net/route" {
		return fstest.MapFS{name: {Data: []byte(h.routes)}}.Open(name)
	}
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
