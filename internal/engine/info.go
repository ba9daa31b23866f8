package engine

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/docker/docker/api/types/swarm"
	"github.com/docker/docker/api/types/system"

	"github.com/shoal-cluster/shoal/internal/agent/routes"
	"github.com/shoal-cluster/shoal/internal/wire/human"
	"github.com/shoal-cluster/shoal/internal/wire/label"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// clockTolerance is the least difference between two clocks that is corrected for. A smaller one could be just the
// delay of the answer.
const clockTolerance = 5 * time.Second

// These are beyond any machine, and keep the sums over a cluster from overflowing.
const (
	maxCPUs   = 1 << 16
	maxMemory = 1 << 47
)

// ContainerdDriver is the row of DriverStatus by which an engine says that it has the containerd image store.
var ContainerdDriver = [2]string{"driver-type", "io.containerd.snapshotter.v1"}

// Info describes an engine and its host. It is saved as JSON, so its fields' names must not change.
type Info struct {
	// Name is the node's name, unique in the cluster.
	Name string
	// IP is where the node's published ports can be reached.
	IP      netip.Addr
	Version string
	API     APIRange
	// Platforms are those that the node can run, its own first.
	Platforms []Platform
	CPUs      int
	Memory    int64
	// OwnLabels holds the engine's labels, the agent's and the built-in ones. Labels adds those that operators have set.
	OwnLabels, Labels map[string]string
	// Routes has the IPv4 ranges that the host reaches, if its agent or a label says so.
	Routes []netip.Prefix `json:",omitempty"`
	// AddressPools has the engine's default-address-pools, if its operator has set any.
	AddressPools []netip.Prefix `json:",omitempty"`

	// Swarm is what the engine reports about the swarm that it is in.
	Swarm swarm.Info

	// ContainerdStore is set if its images are in the containerd store, and not in the classic one.
	ContainerdStore bool

	// EngineID is the engine's own, which cloned machines share.
	EngineID string
	// Duplicate is set if the same engine is in the cluster as another node. All fields but Name are then zero.
	Duplicate bool
	// RootDir is where the engine keeps its data on its host.
	RootDir string
	// Drivers are the engine's volume and network drivers.
	Drivers  map[Kind][]string
	Features Features
	// Traits are too large to be saved.
	Traits Traits `json:"-"`

	// ClockLag is what must be added to a time on the engine's clock to get the time on ours. It is zero unless the
	// clocks are several seconds apart.
	ClockLag time.Duration
}

// ReadInfo asks the engine about itself, and also returns the time on its clock. The Name is the host's, OwnLabels
// includes extraLabels, and IP and Labels are left for the caller to set.
func (c *Client) ReadInfo(ctx context.Context, extraLabels map[string]string) (info Info, clock time.Time, err error) {
	asked := time.Now()
	answer, err := c.FetchObject(ctx, Call{Path: "/info", Version: KnownAPI.Max})
	if err != nil {
		return info, clock, err
	}
	var reported system.Info
	if err := rawjson.Decode([]byte(answer.Raw), &reported); err != nil {
		return info, clock, c.NoAnswer(fmt.Errorf("decode /info: %w", err))
	}
	cpus, memory := reported.NCPU, reported.MemTotal
	if cpus < 1 || cpus > maxCPUs || memory < 0 || memory > maxMemory {
		err = fmt.Errorf("the engine reports %d CPUs and %d bytes of memory, which no machine has", cpus, memory)
		return info, clock, err
	}
	info = Info{
		Name:    reported.Name,
		Version: human.Printable(reported.ServerVersion),
		API:     c.session.Load().api,
		CPUs:    cpus,
		Memory:  memory,
		Swarm: swarm.Info{
			NodeID: reported.Swarm.NodeID, Error: reported.Swarm.Error,
			LocalNodeState:   cmp.Or(reported.Swarm.LocalNodeState, swarm.LocalNodeStateInactive),
			ControlAvailable: reported.Swarm.ControlAvailable, RemoteManagers: reported.Swarm.RemoteManagers,
		},
		EngineID:        reported.ID,
		RootDir:         reported.DockerRootDir,
		Features:        featuresOf(&reported),
		Traits:          traitsOf(answer),
		Drivers:         map[Kind][]string{Volume: reported.Plugins.Volume, Network: reported.Plugins.Network},
		OwnLabels:       nodeLabels(&reported, extraLabels),
		Platforms:       []Platform{normalPlatform(reported.OSType, reported.Architecture)},
		ContainerdStore: slices.Contains(reported.DriverStatus, ContainerdDriver),
	}
	info.Routes = routes.Parse(info.OwnLabels[label.Routes])
	delete(info.OwnLabels, label.Routes) // It would clutter every list of labels, and is of no use in a constraint.
	for _, pool := range reported.DefaultAddressPools {
		if base, err := netip.ParsePrefix(pool.Base); err == nil {
			info.AddressPools = append(info.AddressPools, base)
		}
	}
	if clock, err = time.Parse(time.RFC3339Nano, reported.SystemTime); err != nil {
		clock = asked
	}
	if lag := time.Since(clock); lag.Abs() > clockTolerance+time.Since(asked) {
		info.ClockLag = lag
	}
	return info, clock, nil
}

// nodeLabels merges a node's labels. Built-in labels win over the extra ones, and those win over the engine's. If the
// engine has a key twice, the first wins.
func nodeLabels(info *system.Info, extra map[string]string) map[string]string {
	labels := map[string]string{}
	for _, pair := range slices.Backward(info.Labels) {
		key, value, _ := strings.Cut(pair, "=")
		labels[key] = value
	}
	maps.Copy(labels, extra)
	delete(labels, "node") // constraints on it mean the node's name
	labels["storagedriver"] = info.Driver
	labels["kernelversion"] = info.KernelVersion
	labels["operatingsystem"] = info.OperatingSystem
	labels["ostype"] = info.OSType
	return labels
}
