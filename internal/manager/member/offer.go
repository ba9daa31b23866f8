package member

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"net/netip"
	"os"
	"strconv"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/shoal-cluster/shoal/internal/agent"
	"github.com/shoal-cluster/shoal/internal/agent/advertise"
	"github.com/shoal-cluster/shoal/internal/agent/gpu"
	"github.com/shoal-cluster/shoal/internal/agent/routes"
	"github.com/shoal-cluster/shoal/internal/wire/label"
	"github.com/shoal-cluster/shoal/internal/wire/pace"
)

// routesInterval is how often the routes are read, since a VPN may come up at any time.
const routesInterval = 5 * time.Second

// Offer is the engine that a member offers to the cluster, with the labels that the member adds
// to it. The zero value offers nothing.
type Offer struct {
	Engine *agent.Engine
	labels map[string]string
	gpus   *gpu.Watcher // nil unless the GPUs are found by asking nvidia-smi
	proc   fs.FS        // nil unless the routes are read from it
}

// NewOffer offers an engine with the given labels, and a label for its GPUs. Those are the ones
// that gpus names, or else that the labels name, or else that nvidia-smi finds on this host.
func NewOffer(
	ctx context.Context, engine *agent.Engine, labels map[string]string, gpus string, log logrus.FieldLogger,
) (Offer, error) {
	o := Offer{Engine: engine, labels: map[string]string{}}
	maps.Copy(o.labels, labels)
	source := "--gpus"
	if gpus == "" {
		source, gpus = "--label "+label.GPUs, labels[label.GPUs]
	}
	devices, err := gpu.Parse(gpus)
	if err != nil {
		return Offer{}, fmt.Errorf("%s: %w", source, err)
	}
	if gpus == "" && engine.IsOnThisHost() {
		o.gpus = &gpu.Watcher{Log: log}
		devices = o.gpus.Look(ctx)
	}
	if gpus != "" || len(devices) > 0 {
		o.labels[label.GPUs] = gpu.Format(devices)
	}
	return o, nil
}

// labelMTU adds a label if the link that has the given address carries smaller packets than
// overlay networks assume.
func (o *Offer) labelMTU(ip netip.Addr) {
	if o.Engine == nil || !o.Engine.IsOnThisHost() || o.labels[label.MTU] != "" {
		return
	}
	if mtu := advertise.LinkMTU(ip); mtu > 0 && mtu < label.UsualMTU {
		o.labels[label.MTU] = strconv.Itoa(mtu)
	}
}

// labelRoutes adds a label with the host's routes, unless the operator has stated them. Proc is as in [Config].
func (o *Offer) labelRoutes(proc fs.FS) {
	if _, stated := o.labels[label.Routes]; stated || o.Engine == nil || !o.Engine.IsOnThisHost() {
		return
	}
	if o.proc = proc; proc == nil {
		o.proc = os.DirFS("/proc")
	}
	if found, err := routes.Read(o.proc); err == nil && len(found) > 0 {
		o.labels[label.Routes] = routes.Format(found)
	}
}

// watch calls relabel with all the labels whenever the host's GPUs or routes may have changed, until ctx ends. It
// returns at once if neither is read from the host.
func (o *Offer) watch(ctx context.Context, relabel func(map[string]string)) {
	var mu sync.Mutex
	labels := maps.Clone(o.labels)
	set := func(key, value string, present bool) {
		mu.Lock()
		defer mu.Unlock()
		if labels[key] = value; !present {
			delete(labels, key)
		}
		relabel(maps.Clone(labels))
	}
	var watchers sync.WaitGroup
	defer watchers.Wait()
	if o.gpus != nil {
		watchers.Go(func() {
			o.gpus.Watch(ctx, func(devices []gpu.Device) { set(label.GPUs, gpu.Format(devices), len(devices) > 0) })
		})
	}
	for o.proc != nil && pace.Pause(ctx, routesInterval) {
		if found, err := routes.Read(o.proc); err == nil {
			set(label.Routes, routes.Format(found), len(found) > 0)
		}
	}
}
