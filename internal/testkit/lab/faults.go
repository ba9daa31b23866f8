package lab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"time"
)

var frozenOrDead = regexp.MustCompile(`(?m)^State:\s+[TZX]`)

// Pause freezes the process until Resume. Its kernel still accepts connections for it.
func (p *Process) Pause() {
	p.signal(pauseSignal)
	awaitFrozen(p.PID())
}

// Resume undoes Pause.
func (p *Process) Resume() { p.signal(resumeSignal) }

// PauseEngine freezes the engine's daemon until ResumeEngine. Its containers go on.
func (h *Host) PauseEngine(ctx context.Context) error { return h.signalDaemon(ctx, pauseSignal) }

// ResumeEngine undoes PauseEngine.
func (h *Host) ResumeEngine(ctx context.Context) error { return h.signalDaemon(ctx, resumeSignal) }

// ShutDownEngine has the engine's daemon stop its containers and exit, as when its host shuts
// down. It does not wait for that. Crash must follow before Boot.
func (h *Host) ShutDownEngine(ctx context.Context) error { return h.signalDaemon(ctx, os.Interrupt) }

// signalDaemon signals dockerd itself, because the engine's init cannot catch SIGSTOP to pass it on.
func (h *Host) signalDaemon(ctx context.Context, sig os.Signal) error {
	if h.engine == nil {
		return errors.New("the engine of " + h.Name + " is not running")
	}
	found, err := h.Output(ctx, "pgrep", "--parent", strconv.Itoa(h.engine.PID()), "--oldest", "--exact", "dockerd")
	if err != nil {
		return err
	}
	pid, err := strconv.Atoi(found)
	if err != nil {
		return err
	}
	daemon, err := os.FindProcess(pid)
	if err != nil {
		return err
	}
	if sig == pauseSignal {
		defer awaitFrozen(pid)
	}
	return errors.Join(daemon.Signal(sig), daemon.Release())
}

// awaitFrozen waits until every thread of a process has stopped. On a busy machine the threads keep running
// until the one that got the signal is scheduled. It gives up after two seconds, since a thread may be stuck in
// the kernel or may have been resumed.
func awaitFrozen(pid int) {
	runs := func(thread string) bool {
		status, err := os.ReadFile(thread)
		return err == nil && !frozenOrDead.Match(status)
	}
	for began := time.Now(); time.Since(began) < 2*time.Second; time.Sleep(time.Millisecond) {
		if threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/status", pid)); !slices.ContainsFunc(threads, runs) {
			return
		}
	}
}

// Sever drops all packets between two machines, without telling either. Both still reach the rest.
func (m *Machine) Sever(ctx context.Context, other *Machine) error {
	// A route or a rule would fail the sender's call. Frames for an address that nobody has just vanish.
	return m.onBothEnds(ctx, other, "neighbour replace %s dev %s lladdr 02:00:00:00:00:ff nud permanent")
}

// Rejoin undoes Sever.
func (m *Machine) Rejoin(ctx context.Context, other *Machine) error {
	return m.onBothEnds(ctx, other, "neighbour flush to %s dev %s nud permanent")
}

// onBothEnds has each machine run an ip command about the other's address and its own device.
func (m *Machine) onBothEnds(ctx context.Context, other *Machine, format string) error {
	return errors.Join(
		m.ip(ctx, fmt.Sprintf(format, other.addr, m.device())),
		other.ip(ctx, fmt.Sprintf(format, m.addr, other.device())))
}

func (m *Machine) device() string {
	if m == m.lab.Hub {
		return "switch"
	}
	return "eth0"
}
