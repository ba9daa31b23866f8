package member

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
	"strconv"

	"github.com/sirupsen/logrus"

	"github.com/shoal-cluster/shoal/internal/agent"
	"github.com/shoal-cluster/shoal/internal/agent/advertise"
	"github.com/shoal-cluster/shoal/internal/agent/gpu"
	"github.com/shoal-cluster/shoal/internal/wire/label"
)

// Offer is the engine that a member offers to the cluster, with the labels that the member adds
// to it. The zero value offers nothing.
type Offer struct {
	Engine *agent.Engine
	labels map[string]string
	gpus   *gpu.Watcher // nil unless the GPUs are found by asking nvidia-smi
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
func (o Offer) labelMTU(ip netip.Addr) {
	if o.Engine == nil || !o.Engine.IsOnThisHost() || o.labels[label.MTU] != "" {
		return
	}
	if mtu := advertise.LinkMTU(ip); mtu > 0 && mtu < label.UsualMTU {
		o.labels[label.MTU] = strconv.Itoa(mtu)
	}
}

// watchGPUs calls relabel with all the labels each time that nvidia-smi finds other GPUs, until
// ctx ends. It returns at once if the GPUs do not come from nvidia-smi.
func (o Offer) watchGPUs(ctx context.Context, relabel func(map[string]string)) {
	if o.gpus == nil {
		return
	}
	o.gpus.Watch(ctx, func(devices []gpu.Device) {
		labels := maps.Clone(o.labels)
		if labels[label.GPUs] = gpu.Format(devices); len(devices) == 0 {
			delete(labels, label.GPUs)
		}
		relabel(labels)
	})
}
