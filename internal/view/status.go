package view

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/wire/label"
)

// State is an engine's health in a word.
type State string

// An engine is Pending until it has been read in full once.
const (
	Pending   State = "Pending"
	Healthy   State = "Healthy"
	Unhealthy State = "Unhealthy"
)

// Status is what is known of an engine at one moment.
type Status struct {
	engine.Info
	Addr  string
	State State
	// Health falls from 100 with each failure, and is 0 unless State is Healthy.
	Health int
	// Err is the last failure, or nil if the engine has answered since.
	Err       error
	UpdatedAt time.Time
	// Since is when State last changed.
	Since    time.Time
	Cordoned bool
	// Trouble is zero unless State is Healthy, so an engine that comes back starts with a clean record.
	Trouble Trouble

	failures int // in a row
}

// Condition is State as operators are shown it.
func (s *Status) Condition() string {
	if s.Trouble.PassedOver {
		return "Failing"
	}
	return string(s.State)
}

// Problem returns what is wrong with the engine, or nil.
func (s *Status) Problem() error { return cmp.Or(s.Err, s.Trouble.Err) }

// ourTime turns a time on the engine's clock into one on ours.
func (s *Status) ourTime(theirs time.Time) time.Time {
	if theirs = plausible(theirs); theirs.IsZero() {
		return theirs
	}
	return theirs.Add(s.ClockLag)
}

// theirNow returns the present on the engine's clock, without a monotonic reading.
func (s *Status) theirNow() time.Time { return time.Now().Add(-s.ClockLag).Round(0) }

// plausible returns t, or the zero time if no real clock could show t. JSON cannot encode a year beyond 9999.
func plausible(t time.Time) time.Time {
	if seconds := t.Unix(); seconds < 0 || seconds > math.MaxInt64/int64(time.Second) {
		return time.Time{}
	}
	return t
}

// Amendment is what operators have set for a node. It overrides what the node says of itself.
type Amendment struct {
	Labels map[string]string
	// Cordoned keeps new work from the node.
	Cordoned bool
}

// Amend replaces what operators have set for the node.
func (e *Engine) Amend(amendment Amendment) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if amendment.Cordoned != e.amendment.Cordoned || !maps.Equal(amendment.Labels, e.amendment.Labels) {
		e.amendment = amendment
		e.setInfo(e.Status().Info)
	}
}

// updateStatus publishes a changed copy of the status. The caller holds c.mu.
func (c *core) updateStatus(change func(*Status)) {
	was := c.status.Load()
	is := *was
	change(&is)
	is.Health, is.UpdatedAt = 0, time.Now()
	if is.State != was.State {
		is.Since, is.Trouble = is.UpdatedAt, Trouble{}
	}
	if is.State == Healthy {
		is.Health = 100 - is.failures*100/c.pool.policy.FailureLimit
	}
	c.status.Store(&is)
	if is.State != was.State || (is.Err == nil) != (was.Err == nil) || is.Cordoned != was.Cordoned ||
		is.IP != was.IP || is.API != was.API || is.Version != was.Version || !slices.Equal(is.Traits, was.Traits) {
		c.pool.revision.Add(1)
	}
	c.owner.StatusChanged(was, &is)
}

// setInfo publishes what the engine says of itself, with the amendment applied. The caller holds e.mu.
func (e *Engine) setInfo(info engine.Info) {
	if info.OwnLabels != nil { // nil until the engine has described itself
		info.Labels = maps.Clone(info.OwnLabels)
		maps.Copy(info.Labels, e.amendment.Labels)
		info.Platforms = engine.RunnablePlatforms(info.Platforms[0], info.Labels[label.Platforms])
	}
	e.updateStatus(func(s *Status) { s.Info, s.Cordoned = info, e.amendment.Cordoned })
}
