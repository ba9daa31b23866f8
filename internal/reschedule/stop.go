package reschedule

import (
	"bytes"
	"context"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/docker/docker/api/types/events"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/wire/label"
	"github.com/shoal-cluster/shoal/internal/wire/pace"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

const (
	// lostExitCode is what an engine reports of a container whose end it has missed.
	lostExitCode = 255
	// defaultStopTimeout is the engines' own.
	defaultStopTimeout = 10 * time.Second
)

// stopOriginal stops the original of a planned move, and reports whether that took a signal.
//
// After a signal, a job that has finished cannot be told from a server that has obeyed: both exit
// with 0. So a container that would ignore the signal spends its stop timeout without one.
func (w *Rescheduler) stopOriginal(e *engine.Engine, id string) (signalled bool, err error) {
	var query url.Values
	if timeout, ignores := w.ignoresStop(e, id); ignores {
		began := time.Now()
		pace.Until(w.term, roundPause, func() bool {
			c := e.Container(id)
			return c == nil || !c.State.Running() || !e.Healthy() || timeout >= 0 && time.Since(began) >= timeout
		})
		if _, still := w.ignoresStop(e, id); still { // a server that was starting has its handler by now
			query = url.Values{"t": {"0"}}
		}
	}
	return stop(w.term, e, id, query)
}

// wasCutShort reports whether an original that has ended should run again, whatever ended it.
func wasCutShort(task store.Task, c *engine.Container) bool {
	return c != nil && (bySignal(c.State.ExitCode) || c.State.ExitCode == lostExitCode || restarts(task, c.State.ExitCode))
}

// hasFinished reports whether the original of a move that was interrupted has ended by itself.
// In doubt the answer is no, since an earlier try may have stopped it.
func (w *Rescheduler) hasFinished(task store.Task, c *engine.Container) bool {
	heir := w.viewOf(task.NodeID, task.ContainerID)
	if c == nil || heir == nil || heir.Labels[label.Replaces] != c.ID || !heir.State.StartedAt.IsZero() {
		return false
	}
	return hasTimedEnd(c) && !wasCutShort(task, c) && diedUnsignalled(w.term, c)
}

// viewOf returns a container as it was last seen, or nil.
func (w *Rescheduler) viewOf(nodeID, containerID string) *engine.Container {
	if e := w.Engines.ByID(nodeID); e != nil {
		return e.Container(containerID)
	}
	return nil
}

// diedUnsignalled reports whether the engine's recent events have the end of a container's last
// run, and nothing that asked for it.
func diedUnsignalled(ctx context.Context, c *engine.Container) bool {
	stamp := func(at time.Time) string { return strconv.FormatInt(at.Unix(), 10) + at.Format(".000000000") }
	history, err := c.Engine.Fetch(ctx, engine.Call{Path: "/events", Query: url.Values{
		"since": {stamp(time.Unix(0, c.RunStamp))},
		"until": {stamp(time.Now().Add(-c.Engine.Status().ClockLag))},
		"filters": {rawjson.Encode(map[string][]string{
			"container": {c.ID},
			"event":     {string(events.ActionKill), string(events.ActionStop), string(events.ActionDie)},
		})},
	}})
	lines := bytes.Split(bytes.TrimSpace(history), []byte("\n"))
	return err == nil && len(lines) == 1 && gjson.GetBytes(lines[0], "Action").Str == string(events.ActionDie)
}

// ignoresStop reports whether a container is sure to take no notice of a stop's SIGTERM, and how
// long the stop would wait for it; a negative timeout has no end. That holds for most scripts: the
// kernel drops a signal that the first process of a PID namespace has not asked for.
func (w *Rescheduler) ignoresStop(e *engine.Engine, id string) (timeout time.Duration, ignores bool) {
	path := "/containers/" + id
	inspected, err := e.FetchJSON(w.term, engine.Call{Path: path + "/json"})
	if err != nil || inspected.Get("HostConfig.PidMode").Str != "" || !slices.Contains([]string{"", "SIGTERM"}, inspected.Get("Config.StopSignal").Str) {
		return 0, false
	}
	timeout = defaultStopTimeout
	if own := inspected.Get("Config.StopTimeout"); own.Type == gjson.Number {
		timeout = time.Duration(own.Int()) * time.Second
	}
	top, err := e.FetchJSON(w.term, engine.Call{Path: path + "/top", Query: url.Values{"ps_args": {"-o pid,caught,blocked,state,wchan:32"}}})
	return timeout, err == nil && ignoresTerm(top.Get("Processes").Array(), inspected.Get("State.Pid").String())
}

// ignoresTerm takes a container's processes, as ignoresStop lists them, and the PID of the first.
func ignoresTerm(processes []gjson.Result, firstPID string) bool {
	mayHeed := func(process gjson.Result) bool {
		caught, err1 := strconv.ParseUint(process.Get("1").Str, 16, 64)
		blocked, err2 := strconv.ParseUint(process.Get("2").Str, 16, 64)
		return err1 != nil || err2 != nil || (caught|blocked)&(1<<(syscall.SIGTERM-1)) != 0
	}
	i := slices.IndexFunc(processes, func(process gjson.Result) bool { return process.Get("0").Str == firstPID })
	if i < 0 {
		return false
	}
	// The masks do not show the signals that a process is waiting for, as an init such as tini does.
	state, waitsIn := processes[i].Get("3").Str, processes[i].Get("4").Str
	if state == "R" { // it may be an init that has just woken, and would pass the signal on
		return !slices.ContainsFunc(processes, mayHeed)
	}
	return len(waitsIn) > 1 && !strings.Contains(waitsIn, "sigtimedwait") && !mayHeed(processes[i])
}
