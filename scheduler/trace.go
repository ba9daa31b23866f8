package scheduler

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

const (
	stepPredicates   = "computing predicates"
	stepExtenders    = "consulting extenders"
	stepPrioritizing = "prioritizing"
	stepSelecting    = "selecting host"
)

// A Trace is how long each step of a decision took, in the order of their first use.
type Trace []Step

// A Step is one part of the pipeline.
type Step struct {
	Name     string
	Duration time.Duration
}

// record adds the time since start to a step, and returns the start of the next.
func (t *Trace) record(name string, start time.Time) time.Time {
	i := slices.IndexFunc(*t, func(s Step) bool { return s.Name == name })
	if i < 0 {
		i, *t = len(*t), append(*t, Step{Name: name})
	}
	now := time.Now()
	(*t)[i].Duration += now.Sub(start)
	return now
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
