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

var signals = map[string]int{"HUP": 1, "INT": 2, "QUIT": 3, "KILL": sigKill, "USR1": 10, "USR2": 12, "TERM": sigTerm, "WINCH": 28}

// fatalSignals end a simulated process. It ignores the others.
var fatalSignals = map[int]bool{signals["INT"]: true, signals["QUIT"]: true, sigKill: true, sigTerm: true}

func (e *Engine) startContainer(c *call, b *box) error {
	switch b.state {
	case container.StatePaused:
		return refuse(http.StatusConflict, "cannot start a paused container, try unpause instead")
	case container.StateRunning:
		return c.replyEmpty(http.StatusNotModified)
	}
	if err := e.start(b); err != nil {
		return err
	}
	return c.replyEmpty(http.StatusNoContent)
}

func (e *Engine) start(b *box) error {
	if err := e.plugIn(b); err != nil {
		b.exitCode, b.startError = exitNotStarted, err.Error()
		e.autoRemove(b)
		return err
	}
	e.markRunning(b)
	alive, run := b.alive, e.processOf(b)
	go func() {
		code := run.execute(alive, b.command())
		e.locked(func() {
			if alive.Err() == nil {
				e.exit(b, code)
				e.autoRemove(b)
			}
		})
	}()
	return nil
}

func (e *Engine) markRunning(b *box) {
	b.state, b.started, b.exitCode, b.startError = container.StateRunning, e.tick(), 0, ""
	b.alive, b.kill = context.WithCancel(context.Background())
	e.emitContainer(b, events.ActionStart, nil)
}

func (e *Engine) exit(b *box, code int) {
	b.kill()
	b.resetStdin()
	e.unplug(b)
	b.state, b.finished, b.exitCode = container.StateExited, e.tick(), code
	b.exits = append(b.exits, code)
	b.notify()
	e.emitContainer(b, events.ActionDie, attributes{
		"exitCode":     strconv.Itoa(code),
		"execDuration": strconv.Itoa(int(b.finished.Sub(b.started).Seconds())),
	})
}

func (e *Engine) signal(b *box, signal int) {
	e.emitContainer(b, events.ActionKill, attributes{"signal": strconv.Itoa(signal)})
	if fatalSignals[signal] {
		e.exit(b, exitSignalled+signal)
	}
}

func (e *Engine) stop(c *call, b *box) {
	if c.query.Get("t") == "0" {
		e.signal(b, sigKill)
	} else {
		e.signal(b, sigTerm)
	}
	e.emitContainer(b, events.ActionStop, nil)
}

func (e *Engine) stopContainer(c *call, b *box) error {
	if !b.running() {
		return c.replyEmpty(http.StatusNotModified)
	}
	e.stop(c, b)
	e.autoRemove(b)
	return c.replyEmpty(http.StatusNoContent)
}

func (e *Engine) restartContainer(c *call, b *box) error {
	if b.running() {
		e.stop(c, b)
	}
	if err := e.start(b); err != nil {
		return refuse(statusOf(err), "Cannot restart container %s: %v", c.name, err)
	}
	e.emitContainer(b, events.ActionRestart, nil)
	return c.replyEmpty(http.StatusNoContent)
}

func (e *Engine) killContainer(c *call, b *box) error {
	name := cmp.Or(c.query.Get("signal"), "KILL")
	signal, err := strconv.Atoi(name)
	if err != nil {
		signal = signals[strings.TrimPrefix(strings.ToUpper(name), "SIG")]
	}
	switch {
	case signal <= 0:
		return refuse(http.StatusBadRequest, "cannot kill container: %s: invalid signal: %s", c.name, name)
	case !b.running():
		return refuse(http.StatusConflict, "cannot kill container: %s: %v", c.name, notRunning(b))
	}
	e.signal(b, signal)
	e.autoRemove(b)
	return c.replyEmpty(http.StatusNoContent)
}

func (e *Engine) pauseContainer(c *call, b *box) error {
	switch {
	case !b.running():
		return notRunning(b)
	case b.state == container.StatePaused:
		return refuse(http.StatusConflict, "Container %s is already paused", b.id)
	}
	b.state = container.StatePaused
	if b.health != "" { // as a real engine does, with no event
		b.health = container.Unhealthy
	}
	e.emitContainer(b, events.ActionPause, nil)
	return c.replyEmpty(http.StatusNoContent)
}

func (e *Engine) unpauseContainer(c *call, b *box) error {
	if b.state != container.StatePaused {
		return refuse(http.StatusInternalServerError, "Container %s is not paused", b.id)
	}
	b.state = container.StateRunning
	e.emitContainer(b, events.ActionUnPause, nil)
	return c.replyEmpty(http.StatusNoContent)
}

func notRunning(b *box) error {
	return refuse(http.StatusConflict, "container %s is not running", b.id)
}
