package engine

import (
	"fmt"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/go-units"
)

// ContainerState is where a container is in its life.
type ContainerState struct {
	Status container.ContainerState
	// Health is empty for a container without a health check.
	Health                container.HealthStatus
	ExitCode              int
	StartedAt, FinishedAt time.Time
	// Restarts is set if the restart policy applies to it once it has exited.
	Restarts bool
	// BadStart is set if its last start failed for a fault in its own settings.
	BadStart bool
}

// Running reports whether plain `docker ps` shows the container.
func (s ContainerState) Running() bool {
	return s.Status == container.StateRunning || s.Status == container.StatePaused || s.Status == container.StateRestarting
}

// Ended reports whether the container has run, or tried to, and will not go on
// unless it is told to.
func (s ContainerState) Ended() bool { return !s.Running() && s.Status != container.StateCreated }

// FailedToStart reports whether the container's first start was tried, and failed.
func (s ContainerState) FailedToStart() bool {
	return s.Status == container.StateCreated && s.ExitCode != 0
}

// Describe words the state as an engine does in the STATUS column. The text
// ages with no event to say so, and thus cannot be kept.
func (s ContainerState) Describe(now time.Time) string {
	since := func(then time.Time) string { return units.HumanDuration(now.Sub(then)) }
	switch s.Status {
	case container.StateCreated:
		return "Created"
	case container.StatePaused:
		return "Up " + since(s.StartedAt) + " (Paused)"
	case container.StateRestarting:
		return fmt.Sprintf("Restarting (%d) %s ago", s.ExitCode, since(s.FinishedAt))
	case container.StateRemoving:
		return "Removal In Progress"
	case container.StateDead:
		return "Dead"
	case container.StateExited:
		if s.FinishedAt.IsZero() {
			return "Exited"
		}
		return fmt.Sprintf("Exited (%d) %s ago", s.ExitCode, since(s.FinishedAt))
	}
	switch {
	case s.StartedAt.IsZero():
		return "Up"
	case s.Health == "":
		return "Up " + since(s.StartedAt)
	case s.Health == container.Starting:
		return "Up " + since(s.StartedAt) + " (health: starting)"
	}
	return "Up " + since(s.StartedAt) + " (" + s.Health + ")"
}
