package reschedule

import (
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/view"
)

// A LastRun is what a manager knows of a container's latest run. Managers send it to each other.
type LastRun struct {
	Started time.Time `json:"started,omitzero"`
	// Ended is zero unless the run is over.
	Ended time.Time `json:"ended,omitzero"`
	// Final is set if the container finished or a user stopped it. Any other exit may have been caused by its fence or
	// by a failing host, and then the container should run again.
	Final   bool `json:"final,omitempty"`
	Removed bool `json:"removed,omitempty"`
	// Watched is set if the manager has reached the node since the manager last started. Otherwise it cannot know what
	// happened there last.
	Watched bool `json:"watched,omitempty"`
}

// merge combines several reports about one container. Some of them may be about earlier runs.
func merge(runs ...LastRun) LastRun {
	newest := slices.MaxFunc(runs, func(a, b LastRun) int { return a.Started.Compare(b.Started) })
	merged := LastRun{Started: newest.Started}
	for _, run := range runs {
		merged.Removed, merged.Watched = merged.Removed || run.Removed, merged.Watched || run.Watched
		if run.Ended.After(merged.Started) {
			merged.Ended, merged.Final = later(merged.Ended, run.Ended), merged.Final || run.Final
		}
	}
	return merged
}

// isStartDue reports whether a task asks for a start that has not happened. Starting alone does not tell, because a
// primary may have failed between a start and its record. That shows only if the store keeps the task's history.
func isStartDue(task store.Task, lastStart time.Time, keepsHistory bool) bool {
	return task.Starting && (!keepsHistory || !lastStart.After(task.Since))
}

// isDone reports whether a task that is recorded as running has finished, or has been stopped.
func isDone(task store.Task, run LastRun, keepsHistory bool) bool {
	return task.Running && run.Final && run.Ended.After(task.Since) && !isStartDue(task, run.Started, keepsHistory)
}

// wasStarted reports whether a task that is recorded as stopped has been started since, and was last seen running. A
// start needs no quorum, so there may have been no primary to record it.
func wasStarted(task store.Task, run LastRun, keepsHistory bool) bool {
	return !task.Running && keepsHistory && run.Started.After(task.Since) && run.Ended.IsZero()
}

// restarts reports whether a task's restart policy has its engine start it again after it exits with the given code.
func restarts(task store.Task, code int) bool {
	policy := gjson.Get(task.Request, "HostConfig.RestartPolicy.Name").Str
	return policy == "always" || policy == "unless-stopped" || policy == "on-failure" && code != 0
}

// bySignal reports whether an exit code is that of SIGKILL or SIGTERM.
func bySignal(code int) bool { return code == 137 || code == 143 }

// hasNeverRun reports whether a container is known never to have been started on its present engine.
func hasNeverRun(c *view.Container) bool { return c.Inspected() && !c.HasStarted() }

// hasTimedEnd reports whether a container has exited, and the view knows when. After an inspect has failed, the
// container's status is new but its times may be those of an earlier run.
func hasTimedEnd(c *view.Container) bool {
	return c.State.Ended() && (c.Inspected() || c.State.FinishedAt.After(c.State.StartedAt))
}

// endOf returns when a container's last run ended. The result is always after its start, although an engine may date
// the end of a very short run before that.
func endOf(c *view.Container) time.Time {
	return later(c.State.FinishedAt, c.State.StartedAt.Add(time.Nanosecond))
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
