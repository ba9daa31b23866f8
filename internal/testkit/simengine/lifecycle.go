package simengine

import (
	"cmp"
	"context"
	"net/http"
	"strconv"
	"strings"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/events"
)

const (
	sigKill = 9
	sigTerm = 15

	exitSignalled  = 128 // plus the signal's number
	exitKilled     = exitSignalled + sigKill
	exitNotStarted = 128
)

var signals = map[string]int{
	"HUP": 1, "INT": 2, "QUIT": 3, "KILL": sigKill, "USR1": 10, "USR2": 12, "TERM": sigTerm, "WINCH": 28,
}

// fatalSignals end a simulated process. It ignores the others.
var fatalSignals = map[int]bool{signals["INT"]: true, signals["QUIT"]: true, sigKill: true, sigTerm: true}

// A runner starts, stops and removes containers.
type runner struct {
	dialect  *dialect
	disk     disk
	mu       *lock
	clock    *clock
	events   *eventLog
	index    *containerIndex
	volumes  *volumeStore
	networks *networkStore
	execs    *execStore
}

func (r *runner) start(c *call, ctr *storedContainer) error {
	switch ctr.state {
	case container.StatePaused:
		return refuse(http.StatusConflict, "cannot start a paused container, try unpause instead")
	case container.StateRunning:
		return c.replyEmpty(http.StatusNotModified)
	}
	if err := r.run(ctr); err != nil {
		return err
	}
	return c.replyEmpty(http.StatusNoContent)
}

func (r *runner) run(ctr *storedContainer) error {
	if err := r.prepare(ctr); err != nil {
		ctr.exitCode, ctr.startError = exitNotStarted, err.Error()
		r.autoRemove(ctr)
		return err
	}
	r.markRunning(ctr)
	alive, run := ctr.alive, r.processOf(ctr)
	go func() {
		code := run.execute(alive, ctr.command())
		r.mu.do(func() {
			if alive.Err() == nil {
				r.exit(ctr, code)
				r.autoRemove(ctr)
			}
		})
	}()
	return nil
}

// prepare gives a container its mounts and its networks.
func (r *runner) prepare(ctr *storedContainer) error {
	if r.disk != "" && len(ctr.mounts) > 0 {
		if _, err := r.disk.mount(ctr); err != nil {
			return err
		}
	}
	return r.networks.attach(ctr)
}

func (r *runner) markRunning(ctr *storedContainer) {
	ctr.state, ctr.started, ctr.exitCode, ctr.startError = container.StateRunning, r.clock.tick(), 0, ""
	ctr.alive, ctr.kill = context.WithCancel(context.Background())
	r.events.emitContainer(ctr, events.ActionStart, nil)
}

func (r *runner) exit(ctr *storedContainer, code int) {
	ctr.kill()
	ctr.resetStdin()
	if r.dialect.engine20 { // which announces the container's end before it leaves its networks
		defer r.networks.detach(ctr)
	} else {
		r.networks.detach(ctr)
	}
	ctr.state, ctr.finished, ctr.exitCode = container.StateExited, r.clock.tick(), code
	ctr.exits = append(ctr.exits, code)
	ctr.notify()
	r.events.emitContainer(ctr, events.ActionDie, attributes{
		"exitCode":     strconv.Itoa(code),
		"execDuration": strconv.Itoa(int(ctr.finished.Sub(ctr.started).Seconds())),
	})
}

func (r *runner) signal(ctr *storedContainer, signal int) {
	r.events.emitContainer(ctr, events.ActionKill, attributes{"signal": strconv.Itoa(signal)})
	if fatalSignals[signal] {
		r.exit(ctr, exitSignalled+signal)
	}
}

func (r *runner) terminate(c *call, ctr *storedContainer) {
	if c.query.Get("t") == "0" {
		r.signal(ctr, sigKill)
	} else {
		r.signal(ctr, sigTerm)
	}
	r.events.emitContainer(ctr, events.ActionStop, nil)
}

func (r *runner) stop(c *call, ctr *storedContainer) error {
	if !ctr.running() {
		return c.replyEmpty(http.StatusNotModified)
	}
	r.terminate(c, ctr)
	r.autoRemove(ctr)
	return c.replyEmpty(http.StatusNoContent)
}

func (r *runner) restart(c *call, ctr *storedContainer) error {
	if ctr.running() {
		r.terminate(c, ctr)
	}
	if err := r.run(ctr); err != nil {
		return refuse(statusOf(err), "Cannot restart container %s: %v", c.name, err)
	}
	r.events.emitContainer(ctr, events.ActionRestart, nil)
	return c.replyEmpty(http.StatusNoContent)
}

func (r *runner) kill(c *call, ctr *storedContainer) error {
	name := cmp.Or(c.query.Get("signal"), "KILL")
	signal, err := strconv.Atoi(name)
	if err != nil {
		signal = signals[strings.TrimPrefix(strings.ToUpper(name), "SIG")]
	}
	switch {
	case signal <= 0:
		return refuse(http.StatusBadRequest, r.dialect.invalidSignal, c.name, name)
	case !ctr.running():
		return refuse(http.StatusConflict, r.dialect.cannotKill, c.name, r.dialect.notRunning(ctr))
	}
	r.signal(ctr, signal)
	r.autoRemove(ctr)
	return c.replyEmpty(http.StatusNoContent)
}

func (r *runner) pause(c *call, ctr *storedContainer) error {
	switch {
	case !ctr.running():
		return r.dialect.notRunning(ctr)
	case ctr.state == container.StatePaused:
		return refuse(http.StatusConflict, r.dialect.paused, ctr.id)
	}
	ctr.state = container.StatePaused
	if ctr.health != "" { // as a real engine does, with no event
		ctr.health = container.Unhealthy
	}
	r.events.emitContainer(ctr, events.ActionPause, nil)
	return c.replyEmpty(http.StatusNoContent)
}

func (r *runner) unpause(c *call, ctr *storedContainer) error {
	if ctr.state != container.StatePaused {
		return refuse(http.StatusInternalServerError, "Container %s is not paused", ctr.id)
	}
	ctr.state = container.StateRunning
	r.events.emitContainer(ctr, events.ActionUnPause, nil)
	return c.replyEmpty(http.StatusNoContent)
}
