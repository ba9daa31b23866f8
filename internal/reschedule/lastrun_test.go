package reschedule

import (
	"testing"

	"github.com/shoal-cluster/shoal/internal/store"
)

func TestMerge(t *testing.T) {
	first := LastRun{Started: at(1), Ended: at(2), Final: true}
	for name, tc := range map[string]struct{ other, want LastRun }{
		"one knows nothing":        {LastRun{}, first},
		"one has missed the exit":  {LastRun{Started: at(1)}, first},
		"one has missed its cause": {LastRun{Started: at(1), Ended: at(2)}, first},
		"one has seen a new start": {LastRun{Started: at(3)}, LastRun{Started: at(3)}},
		"the new run was killed":   {LastRun{Started: at(3), Ended: at(4)}, LastRun{Started: at(3), Ended: at(4)}},
		"one has watched its removal": {
			LastRun{Removed: true, Watched: true},
			LastRun{Started: at(1), Ended: at(2), Final: true, Removed: true, Watched: true},
		},
	} {
		for _, got := range []LastRun{merge(first, tc.other), merge(tc.other, first)} {
			if got != tc.want {
				t.Errorf("%s: got %+v, want %+v", name, got, tc.want)
			}
		}
	}
}

func TestRunsFromBeforeTheRecordAreIgnored(t *testing.T) {
	running, stopped := store.Task{Running: true, Since: at(10)}, store.Task{Since: at(10)}
	for name, tc := range map[string]struct {
		task          store.Task
		run           LastRun
		done, started bool
	}{
		"it has finished":            {running, LastRun{Started: at(10), Ended: at(11), Final: true}, true, false},
		"an earlier run finished":    {running, LastRun{Started: at(8), Ended: at(9), Final: true}, false, false},
		"its fence may have hit it":  {running, LastRun{Started: at(10), Ended: at(11)}, false, false},
		"it was started":             {stopped, LastRun{Started: at(11)}, false, true},
		"it was started, and exited": {stopped, LastRun{Started: at(11), Ended: at(12), Final: true}, false, false},
		"its stop was missed":        {stopped, LastRun{Started: at(9)}, false, false},
	} {
		done, started := isDone(tc.task, tc.run, true), wasStarted(tc.task, tc.run, true)
		if done != tc.done || started != tc.started {
			t.Errorf("%s: done %t and started %t, want %t and %t", name, done, started, tc.done, tc.started)
		}
	}
}
