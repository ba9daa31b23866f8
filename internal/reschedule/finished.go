package reschedule

import (
	"bytes"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/docker/docker/api/types/events"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/label"
	"github.com/shoal-cluster/shoal/internal/rawjson"
	"github.com/shoal-cluster/shoal/internal/store"
)

// lostExitCode is what an engine reports of a container whose end it has missed.
const lostExitCode = 255

// hasFinished reports whether the original of a planned move has ended by itself, and not by the
// move's stop. Signalled says that the stop is known to have found it running. In doubt the answer
// is no, since a server that is stopped may exit with 0 too, and must run again.
func (w *Warden) hasFinished(ward store.Ward, original store.Leftover, signalled bool) bool {
	c, heir := w.viewOf(original.NodeID, original.ContainerID), w.viewOf(ward.NodeID, ward.ContainerID)
	if c == nil || heir == nil || heir.Labels[label.Replaces] != c.ID || !heir.State.StartedAt.IsZero() || !hasTimedEnd(c) {
		return false
	}
	if code := c.State.ExitCode; bySignal(code) || restarts(ward, code) {
		return false
	}
	return original.IgnoresStop && c.State.ExitCode != lostExitCode || !signalled && c.Engine.Healthy() && w.diedUnsignalled(c)
}

// viewOf returns a container as it was last seen, or nil.
func (w *Warden) viewOf(nodeID, containerID string) *engine.Container {
	if e := w.Engines.ByID(nodeID); e != nil {
		return e.Container(containerID)
	}
	return nil
}

// diedUnsignalled reports whether the engine's recent events have the end of a container's last
// run, and nothing that asked for it. They also cover a stop by an earlier primary.
func (w *Warden) diedUnsignalled(c *engine.Container) bool {
	stamp := func(at time.Time) string { return strconv.FormatInt(at.Unix(), 10) + at.Format(".000000000") }
	history, err := c.Engine.Fetch(w.term, engine.Call{Path: "/events", Query: url.Values{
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

// ignoresStop reports whether a ward's container is sure to take no notice of a stop's SIGTERM.
// That holds for most scripts: the kernel drops a signal that a container's first process has
// not asked for. Such a job has the stop's whole timeout in which to finish.
func (w *Warden) ignoresStop(ward store.Ward) bool {
	e := w.healthy(ward.NodeID)
	if e == nil {
		return false
	}
	path := "/containers/" + ward.ContainerID
	inspected, err := e.FetchJSON(w.term, engine.Call{Path: path + "/json"})
	if err != nil || !slices.Contains([]string{"", "SIGTERM"}, inspected.Get("Config.StopSignal").Str) {
		return false
	}
	top, err := e.FetchJSON(w.term, engine.Call{Path: path + "/top", Query: url.Values{"ps_args": {"-o pid,caught,blocked,wchan:32"}}})
	return err == nil && ignoresTerm(top.Get("Processes").Array(), inspected.Get("State.Pid").String())
}

// ignoresTerm takes a container's processes, as ignoresStop lists them, and the PID of the first.
func ignoresTerm(processes []gjson.Result, firstPID string) bool {
	mayHeed := func(process gjson.Result) bool {
		caught, err1 := strconv.ParseUint(process.Get("1").Str, 16, 64)
		blocked, err2 := strconv.ParseUint(process.Get("2").Str, 16, 64)
		return err1 != nil || err2 != nil || (caught|blocked)&(1<<(syscall.SIGTERM-1)) != 0 || strings.Contains(process.Get("3").Str, "sigtimedwait")
	}
	first := slices.IndexFunc(processes, func(process gjson.Result) bool { return process.Get("0").Str == firstPID })
	if first < 0 {
		return false
	}
	// An init such as tini waits for signals, which its masks do not show, and passes them on.
	// So the other processes count too, unless the kernel says what the first is waiting in.
	if len(processes[first].Get("3").Str) > 1 {
		processes = processes[first : first+1]
	}
	return !slices.ContainsFunc(processes, mayHeed)
}
