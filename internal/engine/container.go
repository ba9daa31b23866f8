package engine

import (
	"cmp"
	"fmt"
	"hash/maphash"
	"math"
	"strings"
	"time"
	"unique"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/go-connections/nat"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/wire/label"
)

// Container is a container as it was last read. It never changes: a later read
// replaces it.
type Container struct {
	Engine *Engine `json:"-"`
	ID     string
	Name   string
	// LinkNames are the further names, such as "web/db", that --link gives it.
	LinkNames []string `json:",omitzero"`
	ImageID   string
	LogDriver string
	// Image is the reference that it was made from.
	Image  string
	Labels map[string]string
	// Volumes and Networks are the names of those that it uses, and Binds the
	// paths on its host.
	Volumes, Networks, Binds []string `json:",omitzero"`
	Created                  time.Time
	State                    ContainerState
	Limits                   Limits `json:",omitzero"`
	GPUs                     GPUs   `json:",omitzero"`
	// HostPorts are the node's ports that it has, or will take when it starts.
	HostPorts nat.PortMap `json:",omitzero"`
	// RunStamp tells its runs apart. It is when the latest began, in nanoseconds on the engine's clock.
	RunStamp int64 `json:",omitzero"`
	// Summary is its list entry for clients, less the fields that AppendSummary adds.
	Summary string

	// A Snapshot keeps only the exported fields.
	checksum    uint64 // of the engine's list entry; 0 if inspect failed
	readAt      ticket
	inspectedAt time.Time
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

// details is what inspect tells and the list does not.
type details struct {
	Created time.Time
	State   struct {
		Status                string
		ExitCode              int
		Error                 string
		StartedAt, FinishedAt time.Time
		Health                struct{ Status string }
	}
	RestartCount int
	HostConfig   struct {
		Limits
		RestartPolicy  container.RestartPolicy
		Runtime        string
		LogConfig      struct{ Type string }
		Devices        []container.DeviceMapping
		NetworkMode    container.NetworkMode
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

// newContainer joins a list entry with its details. Without details, as when
// inspect hangs, the last known ones stand and the next listing tries again.
func (e *Engine) newContainer(summary gjson.Result, inspected *details, readAt ticket) *Container {
	status := e.Status()
	c := &Container{
		Engine:  e,
		ID:      strings.Clone(summary.Get("Id").Str),
		ImageID: intern(summary.Get("ImageID").Str),
		Labels:  StringMap(summary.Get("Labels")),
	}
	for _, name := range summary.Get("Names").ForEach {
		if name := strings.Clone(strings.TrimPrefix(name.Str, "/")); strings.Contains(name, "/") {
			c.LinkNames = append(c.LinkNames, name)
		} else {
			c.Name = name
		}
	}
	c.readUses(summary)
	c.Labels[label.Node] = status.Name
	if c.Labels[label.ComposeProject] != "" && c.Superseded() {
		c.Labels[label.ComposeOneOff] = "True" // or Compose would count it as a replica, and might keep it in its replacement's place
	}
	c.Summary = e.withPublicNetworkIDs(presentSummary(summary, c.Labels, status.IP))

	if inspected == nil {
		c.Created = plausible(time.Unix(summary.Get("Created").Int(), 0))
		if was := e.Container(c.ID); was != nil {
			c.Created, c.State, c.Limits, c.HostPorts = was.Created, was.State, was.Limits, was.HostPorts
			c.Image, c.GPUs, c.RunStamp = was.Image, was.GPUs, was.RunStamp
		}
		c.State.Status = intern(summary.Get("State").Str)
		return c
	}
	c.checksum, c.readAt, c.inspectedAt = e.checksum(summary), readAt, time.Now()
	c.Created = status.ourTime(inspected.Created)
	c.Image = intern(cmp.Or(c.Labels[label.Image], inspected.Config.Image))
	host := &inspected.HostConfig
	c.Limits, c.LogDriver = host.Limits, intern(host.LogConfig.Type)
	c.GPUs = GPUsUsed(host.DeviceRequests, host.Devices, host.Runtime, inspected.Config.Env)
	c.State = ContainerState{
		Restarts:   inspected.restartsWithEngine(),
		BadStart:   inspected.cannotStart(),
		Status:     intern(inspected.State.Status),
		Health:     intern(inspected.State.Health.Status),
		ExitCode:   inspected.State.ExitCode,
		StartedAt:  status.ourTime(inspected.State.StartedAt),
		FinishedAt: status.ourTime(inspected.State.FinishedAt),
	}
	if started := plausible(inspected.State.StartedAt); !started.IsZero() {
		c.RunStamp = started.UnixNano()
	}
	bindings := inspected.HostConfig.PortBindings
	if live := inspected.NetworkSettings.Ports; c.State.Running() && len(live) > 0 {
		bindings = live
	}
	c.HostPorts = HostPorts(inspected.HostConfig.NetworkMode, bindings, inspected.Config.ExposedPorts)
	return c
}

func (c *Container) readUses(summary gjson.Result) {
	for _, mount := range summary.Get("Mounts").Array() {
		switch mount.Get("Type").Str {
		case "volume":
			c.Volumes = append(c.Volumes, strings.Clone(mount.Get("Name").Str))
		case "bind":
			c.Binds = append(c.Binds, intern(mount.Get("Source").Str))
		}
	}
	for name := range summary.Get("NetworkSettings.Networks").ForEach {
		if name.Str != "" && !IsPredefinedNetwork(name.Str) {
			c.Networks = append(c.Networks, intern(name.Str))
		}
	}
}

// Inspected reports whether Image, Limits, GPUs and HostPorts are from this reading.
// If not, they are the last known ones, or zero.
func (c *Container) Inspected() bool { return c.checksum != 0 }

// HasIDPrefix reports whether the container's ID or its Swarm ID begins with prefix.
func (c *Container) HasIDPrefix(prefix string) bool {
	return strings.HasPrefix(c.ID, prefix) || strings.HasPrefix(c.Labels[label.SwarmID], prefix)
}

// SupersededName returns what a container is called once another has taken its place.
func SupersededName(name, id string) string { return fmt.Sprintf("%s-superseded-%.12s", name, id) }

// Superseded reports whether the container is kept only for its logs and files.
func (c *Container) Superseded() bool { return strings.HasSuffix(c.Name, SupersededName("", c.ID)) }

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

func (i *Info) ourTime(theirs time.Time) time.Time {
	if theirs = plausible(theirs); theirs.IsZero() {
		return theirs
	}
	return theirs.Add(i.ClockLag)
}

// theirNow returns the present on the engine's clock, without a monotonic reading.
func (i *Info) theirNow() time.Time { return time.Now().Add(-i.ClockLag).Round(0) }

// plausible drops a time that no clock shows. JSON cannot encode a year beyond 9999.
func plausible(t time.Time) time.Time {
	if seconds := t.Unix(); seconds < 0 || seconds > math.MaxInt64/int64(time.Second) {
		return time.Time{}
	}
	return t
}

var checksumSeed = maphash.MakeSeed()

// checksum changes when a list entry does, or how it is presented. It ignores
// the age in Status, and the order of arrays, which engines shuffle.
func (e *Engine) checksum(summary gjson.Result) uint64 {
	status := e.Status()
	sum := maphash.String(checksumSeed, status.Name) + maphash.Comparable(checksumSeed, status.IP)
	for key, value := range summary.ForEach {
		switch {
		case key.Str == "Status":
			_, remark, _ := strings.Cut(value.Str, "(")
			remark, _, _ = strings.Cut(remark, ")")
			sum += maphash.String(checksumSeed, remark)
		case value.IsArray():
			for _, element := range value.ForEach {
				sum += maphash.String(checksumSeed, element.Raw)
			}
		default:
			sum += maphash.String(checksumSeed, value.Raw)
		}
	}
	return sum
}

// intern copies a string that many containers share out of the answer that it
// is part of.
func intern(s string) string { return unique.Make(s).Value() }
