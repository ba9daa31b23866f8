package engine

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/go-connections/nat"
	"github.com/docker/go-units"
)

// ContainerState is where a container is in its life.
type ContainerState struct {
	Status container.ContainerState
	// Health is empty for a container without a health check.
	Health                container.HealthStatus
	ExitCode              int
	StartedAt, FinishedAt time.Time
	// FailingStreak counts the health checks that have failed in a row. No event tells of a change to it alone.
	FailingStreak int `json:",omitzero"`
	// Restarts is set if the restart policy applies to it once it has exited.
	Restarts bool
	// BadStart is set if its last start failed for a fault in its own settings.
	BadStart bool
}

// Running reports whether plain `docker ps` shows the container.
func (s ContainerState) Running() bool {
	return s.Status == container.StateRunning || s.Status == container.StatePaused || s.Status == container.StateRestarting
}

// Ended reports whether the container has run, or tried to, and will stay stopped until it is started again.
func (s ContainerState) Ended() bool { return !s.Running() && s.Status != container.StateCreated }

// FailedToStart reports whether the container's first start was tried, and failed.
func (s ContainerState) FailedToStart() bool {
	return s.Status == container.StateCreated && s.ExitCode != 0
}

// AwaitsRestart reports whether the container has exited, and its engine will start it again when the engine
// restarts, without asking a manager.
func (s ContainerState) AwaitsRestart() bool { return s.Status == container.StateExited && s.Restarts }

// Describe returns the text that an engine shows in the STATUS column. The text changes as time passes, without any
// event, so it cannot be stored.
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

// Limits are the fields of a HostConfig that reserve CPU or memory.
type Limits struct {
	Memory            int64
	MemoryReservation int64
	NanoCPUs          int64 `json:"NanoCpus"`
	CPUQuota          int64 `json:"CpuQuota"`
	CPUPeriod         int64 `json:"CpuPeriod"`
	CPUShares         int64 `json:"CpuShares"`
}

// LimitsOf picks the limits out of a HostConfig.
func LimitsOf(host *container.HostConfig) Limits {
	return Limits{
		Memory:            host.Memory,
		MemoryReservation: host.MemoryReservation,
		NanoCPUs:          host.NanoCPUs,
		CPUQuota:          host.CPUQuota,
		CPUPeriod:         host.CPUPeriod,
		CPUShares:         host.CPUShares,
	}
}

// HostPorts returns the bindings that a container has on its node. On the
// host's network, each exposed port is bound to itself.
func HostPorts(mode container.NetworkMode, bindings nat.PortMap, exposed nat.PortSet) nat.PortMap {
	if mode == "host" {
		bindings = nat.PortMap{}
		for port := range exposed {
			bindings[port] = []nat.PortBinding{{HostPort: port.Port()}}
		}
	}
	if len(bindings) == 0 {
		return nil
	}
	return bindings
}

// ContainerDetails is the part of a container's inspect that a manager needs, and that the list lacks.
type ContainerDetails struct {
	Created time.Time
	State   struct {
		Status                string
		ExitCode              int
		Error                 string
		StartedAt, FinishedAt time.Time
		Health                struct {
			Status        string
			FailingStreak int
		}
	}
	RestartCount int
	HostConfig   struct {
		Limits
		RestartPolicy  container.RestartPolicy
		Runtime        string
		LogConfig      struct{ Type string }
		Devices        []container.DeviceMapping
		NetworkMode    container.NetworkMode
		PidMode        container.PidMode
		IpcMode        container.IpcMode
		PortBindings   nat.PortMap
		DeviceRequests []container.DeviceRequest
	}
	Config struct {
		Image        string
		Env          []string
		ExposedPorts nat.PortSet
	}
	NetworkSettings struct{ Ports nat.PortMap }
}

// Shares returns the IDs of the containers whose namespaces the container joins.
func (d *ContainerDetails) Shares() (ids []string) {
	host := &d.HostConfig
	for _, mode := range []string{string(host.NetworkMode), string(host.PidMode), string(host.IpcMode)} {
		if id, shared := strings.CutPrefix(mode, "container:"); shared {
			ids = append(ids, id)
		}
	}
	return ids
}

// RequestedDetails returns the details of a container that has just been created from config and host. It reports
// false if only an inspect can tell which ports or GPUs the container got.
func RequestedDetails(config *container.Config, host *container.HostConfig, f Features) (d ContainerDetails, ok bool) {
	d.State.Status, d.Config.Image = container.StateCreated, config.Image
	d.HostConfig.Limits, d.HostConfig.PortBindings = LimitsOf(host), host.PortBindings
	d.HostConfig.LogConfig.Type = host.LogConfig.Type
	hasDevices := len(host.DeviceRequests)+len(host.Devices) > 0
	return d, !host.NetworkMode.IsHost() && !hasDevices && gpuVariable(cmp.Or(host.Runtime, f.DefaultRuntime)) == ""
}

// RestartsWithEngine reports whether the engine, when it next starts, would start the container if it had exited.
// A `docker stop` prevents that only under the policy unless-stopped.
func (d *ContainerDetails) RestartsWithEngine() bool {
	switch policy := d.HostConfig.RestartPolicy; {
	case policy.IsOnFailure():
		return d.State.ExitCode != 0 && (policy.MaximumRetryCount == 0 || d.RestartCount < policy.MaximumRetryCount)
	case policy.IsUnlessStopped(): // inspect does not show a stop, but it shows the error of a restart that failed
		return d.State.Error != ""
	default:
		return policy.IsAlways()
	}
}
