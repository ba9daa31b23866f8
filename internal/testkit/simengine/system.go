package simengine

import (
	"cmp"
	"net/http"
	"runtime"
	"slices"
	"time"

	"github.com/docker/docker/api/types"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/swarm"
	"github.com/docker/docker/api/types/system"
)

const (
	kernelVersion = "6.1.0-simulated"
	storageDriver = "overlay2"
)

// unameMachine has the names that /info gives to architectures; /version uses Go's.
var unameMachine = map[string]string{"amd64": "x86_64", "arm64": "aarch64", "arm": "armv7l", "386": "i686"}

func ping(c *call) error {
	c.w.Header().Set("Builder-Version", "2")
	if !c.dialect.engine20 {
		c.w.Header().Set("Swarm", string(swarm.LocalNodeStateInactive))
	}
	return c.replyBytes(http.StatusOK, "text/plain; charset=utf-8", []byte("OK"))
}

func (e *Engine) version(c *call) error {
	return c.reply(http.StatusOK, types.Version{
		Platform:      struct{ Name string }{"Simulated engine"},
		Version:       e.opts.Version,
		APIVersion:    e.opts.APIVersion,
		MinAPIVersion: e.opts.MinAPIVersion,
		GoVersion:     runtime.Version(),
		Os:            e.opts.OS,
		Arch:          e.opts.Arch,
		KernelVersion: kernelVersion,
	})
}

func (e *Engine) info(c *call) error {
	info := system.Info{
		ID:              e.opts.ID,
		Name:            e.opts.Name,
		NCPU:            e.opts.CPUs,
		MemTotal:        e.opts.Memory,
		OSType:          e.opts.OS,
		Architecture:    cmp.Or(unameMachine[e.opts.Arch], e.opts.Arch),
		OperatingSystem: "Simulated",
		KernelVersion:   kernelVersion,
		Driver:          storageDriver,
		DockerRootDir:   e.opts.Root,
		ServerVersion:   e.opts.Version,
		SystemTime:      e.clock.tick().Format(time.RFC3339Nano),
		Containers:      len(e.index.byID),
		Images:          len(e.images.byID),
		NEventsListener: len(e.events.subscribers),
		MemoryLimit:     true,
		CPUCfsQuota:     true,
		CPUShares:       true,
		Labels:          []string{},
		Swarm:           swarm.Info{LocalNodeState: swarm.LocalNodeStateInactive},
	}
	info.Plugins.Volume, info.Plugins.Network = e.volumes.drivers(), []string{"bridge", "host", "null"}
	for key, value := range e.opts.Labels {
		info.Labels = append(info.Labels, key+"="+value)
	}
	slices.Sort(info.Labels)
	for _, ctr := range e.index.byID {
		switch ctr.state {
		case container.StateRunning:
			info.ContainersRunning++
		case container.StatePaused:
			info.ContainersPaused++
		default:
			info.ContainersStopped++
		}
	}
	return c.reply(http.StatusOK, info)
}
