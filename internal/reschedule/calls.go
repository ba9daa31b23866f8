package reschedule

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/events"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/label"
	"github.com/shoal-cluster/shoal/internal/wire/pace"
)

const (
	// lostExitCode is what an engine reports for a container whose exit it has missed.
	lostExitCode = 255
	// defaultStopTimeout is the engines' default.
	defaultStopTimeout = 10 * time.Second
)

// get returns the call GET /containers/{id}/{verb}.
func get(id, verb string, query url.Values) engine.Call {
	return engine.Call{Path: "/containers/" + id + "/" + verb, Query: query}
}

// post returns the call POST /containers/{id}/{verb}.
func post(id, verb string, query url.Values) engine.Call {
	return engine.Call{Method: http.MethodPost, Path: "/containers/" + id + "/" + verb, Query: query}
}

// isGone asks an engine whether it lacks a container, and corrects the view either way.
func isGone(ctx context.Context, e *view.Engine, id string) (bool, error) {
	_, err := e.Fetch(ctx, get(id, "json", nil))
	switch {
	case err == nil:
		return false, e.Mirror.Refresh(ctx, id)
	case errdefs.IsNotFound(err):
		e.Mirror.Forget(id)
		return true, nil
	}
	return false, err
}

// remove removes a container. It leaves the container's volumes, which nobody has asked to delete.
func remove(ctx context.Context, e *view.Engine, id string) error {
	call := engine.Call{Method: http.MethodDelete, Path: "/containers/" + id, Query: url.Values{"force": {"1"}}}
	if _, err := e.Fetch(ctx, call); err != nil && !errdefs.IsNotFound(err) {
		return fmt.Errorf("remove container %.12s: %w", id, err)
	}
	e.Mirror.Forget(id)
	return nil
}

// stop stops a container. It allows the container's own stop timeout, unless the query gives another.
func stop(ctx context.Context, e *view.Engine, id string, query url.Values) (wasRunning bool, err error) {
	response, err := e.Open(ctx, post(id, "stop", query))
	if errdefs.IsNotFound(err) {
		return false, nil
	}
	if err != nil {
		return false, fmt.Errorf("stop container %.12s: %w", id, err)
	}
	_ = response.Body.Close()
	return response.StatusCode != http.StatusNotModified, e.Mirror.Refresh(ctx, id)
}

// stopOriginal stops the original of a planned move, and reports whether it had to be sent a signal.
//
// Once a signal has been sent, a job that has finished cannot be told from a server that has obeyed: both exit with 0.
// So a container that would ignore the signal anyway gets its stop timeout without one, and is killed after that.
func stopOriginal(ctx context.Context, e *view.Engine, id string) (signalled bool, err error) {
	var query url.Values
	if timeout, ignores := ignoresStop(ctx, e, id); ignores {
		began := time.Now()
		pace.Until(ctx, roundPause, func() bool {
			c := e.Mirror.Container(id)
			return c == nil || !c.State.Running() || !e.Healthy() || timeout >= 0 && time.Since(began) >= timeout
		})
		if _, still := ignoresStop(ctx, e, id); still { // A server that was starting has installed its handler by now.
			query = url.Values{"t": {"0"}}
		}
	}
	return stop(ctx, e, id, query)
}

// wasCutShort reports whether an original that has exited should run again, whatever the cause of its exit.
func wasCutShort(task store.Task, c *view.Container) bool {
	return c != nil && (bySignal(c.State.ExitCode) || c.State.ExitCode == lostExitCode || restarts(task, c.State.ExitCode))
}

// hasFinished reports whether the original of an interrupted move has exited by itself. If that cannot be proved, the
// answer is no, because an earlier attempt at the move may have stopped it. Either container may be nil.
func hasFinished(ctx context.Context, task store.Task, original, replacement *view.Container) bool {
	if original == nil || replacement == nil || replacement.Labels[label.Replaces] != original.ID {
		return false
	}
	return !replacement.HasStarted() &&
		hasTimedEnd(original) && !wasCutShort(task, original) && diedUnsignalled(ctx, original)
}

// diedUnsignalled reports whether the engine's recent events show the end of a container's last run, and no kill or
// stop during that run.
func diedUnsignalled(ctx context.Context, c *view.Container) bool {
	began := engine.Timestamp(time.Unix(0, c.RunStamp))
	had, err := c.History(ctx, began, events.ActionKill, events.ActionStop, events.ActionDie)
	return err == nil && slices.Equal(had, []events.Action{events.ActionDie})
}

// ignoresStop reports whether a container is sure to ignore the SIGTERM of a stop. Most scripts do, because the kernel
// drops a signal for which the first process of a PID namespace has no handler. It also returns how long a stop would
// wait for the container, which is negative if there is no limit.
func ignoresStop(ctx context.Context, e *view.Engine, id string) (timeout time.Duration, ignores bool) {
	inspected, err := e.FetchJSON(ctx, get(id, "json", nil))
	signal := inspected.Get("Config.StopSignal").Str
	if err != nil || inspected.Get("HostConfig.PidMode").Str != "" || signal != "" && signal != "SIGTERM" {
		return 0, false
	}
	timeout = defaultStopTimeout
	if own := inspected.Get("Config.StopTimeout"); own.Type == gjson.Number {
		timeout = time.Duration(own.Int()) * time.Second
	}
	top, err := e.FetchJSON(ctx, get(id, "top", url.Values{"ps_args": {"-o pid,caught,blocked,state,wchan:32"}}))
	return timeout, err == nil && ignoresTerm(top.Get("Processes").Array(), inspected.Get("State.Pid").String())
}

// ignoresTerm reports whether SIGTERM would have no effect on a container. It takes the container's processes, as
// ignoresStop lists them, and the PID of the first.
func ignoresTerm(processes []gjson.Result, firstPID string) bool {
	mayHandle := func(process gjson.Result) bool {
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
	if state == "R" { // It may be an init that has just woken, and that would pass the signal on.
		return !slices.ContainsFunc(processes, mayHandle)
	}
	return len(waitsIn) > 1 && !strings.Contains(waitsIn, "sigtimedwait") && !mayHandle(processes[i])
}
