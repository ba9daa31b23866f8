package scheduler

import (
	"fmt"
	"strings"
	"time"
)

const (
	stepPredicates   = "computing predicates"
	stepExtenders    = "consulting extenders"
	stepPrioritizing = "prioritizing"
	stepSelecting    = "selecting host"
)

// A Trace is how long each step of a decision took.
type Trace []Step

// A Step is one part of the pipeline.
type Step struct {
	Name     string
	Duration time.Duration
}

// A stopwatch makes a Trace.
type stopwatch struct {
	trace    Trace
	lapStart time.Time
}

func startStopwatch() stopwatch { return stopwatch{trace: make(Trace, 0, 4), lapStart: time.Now()} }

// lap ends a step, and begins the next.
func (w *stopwatch) lap(name string) {
	now := time.Now()
	w.trace, w.lapStart = append(w.trace, Step{name, now.Sub(w.lapStart)}), now
}

// add records a step that was timed elsewhere, if it took place.
func (w *stopwatch) add(name string, took time.Duration) {
	if took > 0 {
		w.trace = append(w.trace, Step{name, took})
	}
}

// Total returns how long all the steps took.
func (t Trace) Total() (total time.Duration) {
	for _, s := range t {
		total += s.Duration
	}
	return total
}

// String returns the steps as in "computing predicates 12µs, prioritizing 30µs".
func (t Trace) String() string {
	steps := make([]string, len(t))
	for i, s := range t {
		steps[i] = fmt.Sprintf("%s %s", s.Name, s.Duration.Round(time.Microsecond))
	}
	return strings.Join(steps, ", ")
}
