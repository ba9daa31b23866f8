package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/docker/docker/api/types/swarm"
	"github.com/docker/docker/api/types/system"

	"github.com/shoal-cluster/shoal/internal/agent"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
)

// clockTolerance is the least difference between clocks that is corrected for.
// Anything smaller cannot be told from the delay of the answer.
const clockTolerance = 5 * time.Second

// These are beyond any machine, and keep the sums over a cluster from overflowing.
const (
	maxCPUs   = 1 << 16
	maxMemory = 1 << 47
)

// ContainerdDriver is the row of DriverStatus by which an engine says that it has the containerd image store.
var ContainerdDriver = [2]string{"driver-type", "io.containerd.snapshotter.v1"}

// ErrTooOld marks an engine whose API ends before Shoal's begins.
var ErrTooOld = errors.New("the engine is too old")

// ErrDuplicate marks an engine that is in the cluster as another node. Its mirror is emptied.
var ErrDuplicate = errors.New("the engine has joined twice")

// Identity is the same by whichever way an engine is reached. Clones of a machine may share the
// engine's ID and the host name, but as a rule each start of an engine makes its bridge network anew.
type Identity struct{ EngineID, Hostname, BridgeID string }

// Info describes an engine and its host.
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
	// OwnLabels holds the engine's labels, the agent's and the built-in ones, and
	// Labels those and the operators'.
	OwnLabels, Labels map[string]string

	// Swarm is the engine's own account of the swarm that it is in.
	Swarm swarm.Info

	// ContainerdStore is set if its images are in the containerd store, and not in the classic one.
	ContainerdStore bool

	// EngineID is the engine's own, which cloned machines share.
	EngineID string
	// Duplicate is set, alone, if the engine counts as another node. This one then holds nothing.
	Duplicate bool
	// RootDir is where the engine keeps its data on its host.
	RootDir string
	// Drivers are the engine's volume and network drivers.
	Drivers  map[Kind][]string
	Features Features

	// ClockLag is what turns a time on the engine's clock into one on ours. It is zero
	// unless they are several seconds apart.
	ClockLag time.Duration
}

// negotiate learns which API versions the engine has.
func (e *Engine) negotiate(ctx context.Context) error {
	resp, err := e.Do(ctx, Call{Path: "/version"})
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	version, err := agent.ReadVersion(resp)
	if err != nil {
		return err
	}
	api := APIRange{Min: version.MinAPIVersion, Max: version.APIVersion}
	if !api.Has(MinAPIVersion) {
		return fault.Also(fmt.Errorf("engine %s has API %s, and Shoal needs %s (Docker 19.03) or later",
			version.Version, api.Max, MinAPIVersion), ErrTooOld)
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	route := *e.route.Load()
	route.api = api
	e.route.Store(&route)
	return nil
}

// RefreshInfo reads what the engine says of itself again.
func (e *Engine) RefreshInfo(ctx context.Context) error {
	_, err := e.readInfo(ctx, func(context.Context, *system.Info) error { return nil })
	return err
}

// identify has the owner check that the engine is not in the cluster already.
func (e *Engine) identify(ctx context.Context, reported *system.Info) error {
	bridge, err := Decode[struct{ ID string }](ctx, e, Call{Path: "/networks/bridge", Query: url.Values{"scope": {"local"}}})
	if err != nil && !Refused(err) { // an engine may run without a bridge
		return err
	}
	return e.owner.Identify(ctx, Identity{EngineID: reported.ID, Hostname: reported.Name, BridgeID: bridge.ID})
}

// readInfo updates the status from the engine if vet accepts its answer, and returns the engine's time.
func (e *Engine) readInfo(ctx context.Context, vet func(context.Context, *system.Info) error) (time.Time, error) {
	var extraLabels map[string]string
	if admitted := e.admittedWith.Load(); admitted != nil {
		extraLabels = *admitted
	}
	asked := time.Now()
	reported, err := Decode[system.Info](ctx, e, Call{Path: "/info"})
	if err != nil {
		return time.Time{}, err
	}
	if reported.NCPU < 1 || reported.NCPU > maxCPUs || reported.MemTotal < 0 || reported.MemTotal > maxMemory {
		return time.Time{}, fmt.Errorf("the engine reports %d CPUs and %d bytes of memory, which no machine has", reported.NCPU, reported.MemTotal)
	}
	clock, err := time.Parse(time.RFC3339Nano, reported.SystemTime)
	if err != nil {
		clock = asked
	}
	info := Info{
		Version: reported.ServerVersion,
		API:     e.route.Load().api,
		CPUs:    reported.NCPU,
		Memory:  reported.MemTotal,
		Swarm: swarm.Info{
			NodeID: reported.Swarm.NodeID, LocalNodeState: cmp.Or(reported.Swarm.LocalNodeState, swarm.LocalNodeStateInactive),
			ControlAvailable: reported.Swarm.ControlAvailable, Error: reported.Swarm.Error, RemoteManagers: reported.Swarm.RemoteManagers,
		},
		EngineID:  reported.ID,
		RootDir:   reported.DockerRootDir,
		Features:  featuresOf(&reported),
		Drivers:   map[Kind][]string{Volume: reported.Plugins.Volume, Network: reported.Plugins.Network},
		OwnLabels: nodeLabels(&reported, extraLabels),
		Platforms: []Platform{normalPlatform(reported.OSType, reported.Architecture)},
	}
	info.ContainerdStore = slices.Contains(reported.DriverStatus, ContainerdDriver)
	if lag := time.Since(clock); lag.Abs() > clockTolerance+time.Since(asked) {
		info.ClockLag = lag
	}
	if info.IP, err = resolve(ctx, e.Status().Addr); err != nil {
		return time.Time{}, err
	}
	if err := vet(ctx, &reported); err != nil {
		return time.Time{}, err
	}
	if info.Name, err = e.owner.Name(ctx, reported.Name); err != nil {
		return time.Time{}, err
	}

	e.mu.Lock()
	defer e.mu.Unlock()
	e.updateStatus(func(s *Status) {
		s.Info = info
		e.applyAmendment(s)
	})
	return clock, nil
}

// nodeLabels merges labels: the built-in ones win over the agent's, those over
// the engine's, and among the engine's the first wins.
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

// resolve returns the IP address of addr's host, an IPv4 one if there is any.
func resolve(ctx context.Context, addr string) (netip.Addr, error) {
	host, _, err := net.SplitHostPort(addr)
	if err != nil {
		return netip.Addr{}, err
	}
	ips, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	if err != nil {
		return netip.Addr{}, err
	}
	return slices.MinFunc(ips, func(a, b netip.Addr) int {
		return cmp.Compare(a.Unmap().BitLen(), b.Unmap().BitLen())
	}).Unmap(), nil
}
