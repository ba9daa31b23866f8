package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"

	"github.com/sirupsen/logrus"
	"github.com/spf13/pflag"

	"github.com/shoal-cluster/shoal/internal/agent"
	"github.com/shoal-cluster/shoal/internal/agent/gpu"
	"github.com/shoal-cluster/shoal/internal/wire/label"
)

const (
	localSocket = "/var/run/docker.sock"
	localEngine = "unix://" + localSocket
	noEngine    = "none"
)

// offerFlags say what a member offers to the cluster.
type offerFlags struct {
	engine, gpus string
	labels       []string
}

func (f *offerFlags) register(flags *pflag.FlagSet, engineUsage string) {
	flags.StringVar(&f.engine, "engine", "", engineUsage)
	flags.StringArrayVar(&f.labels, "label", nil, "`key=value` to add to the engine's labels (repeatable)")
	flags.StringVar(&f.gpus, "gpus", "", "the engine's GPUs: a `count`, device=0,2, a list of UUIDs, or none (default: ask nvidia-smi)")
}

// offer is an engine and its labels. The zero value offers nothing.
type offer struct {
	engine *agent.Engine
	labels map[string]string
	// gpus is nil unless the GPUs are found by asking nvidia-smi.
	gpus *gpu.Watcher
}

func (f *offerFlags) parse(ctx context.Context, defaultEngine string, log logrus.FieldLogger) (offer, error) {
	url := cmp.Or(f.engine, defaultEngine)
	if url == noEngine {
		if len(f.labels) > 0 || f.gpus != "" {
			return offer{}, errors.New("--label and --gpus describe an engine, and this node offers none: see --engine")
		}
		return offer{}, nil
	}
	engine, err := agent.ParseEngine(url)
	if err != nil {
		return offer{}, fmt.Errorf("--engine: %w", err)
	}
	labels := make(map[string]string)
	for _, pair := range f.labels {
		key, value, ok := strings.Cut(pair, "=")
		if !ok || key == "" {
			return offer{}, fmt.Errorf("--label: %q is not key=value", pair)
		}
		labels[key] = value
	}
	offered := offer{engine: engine, labels: labels}
	err = offered.addGPUs(ctx, f.gpus, log)
	return offered, err
}

// addGPUs labels the node with the GPUs that were stated, or else those that are found.
func (o *offer) addGPUs(ctx context.Context, stated string, log logrus.FieldLogger) error {
	source := "--gpus"
	if stated == "" {
		source, stated = "--label "+label.GPUs, o.labels[label.GPUs]
	}
	devices, err := gpu.Parse(stated)
	if err != nil {
		return fmt.Errorf("%s: %w", source, err)
	}
	if stated == "" && o.engine.IsOnThisHost() {
		o.gpus = &gpu.Watcher{Log: log}
		devices = o.gpus.Look(ctx)
	}
	if stated != "" || len(devices) > 0 {
		o.labels[label.GPUs] = gpu.Format(devices)
	}
	return nil
}

// followGPUs gives the agent new labels each time that the GPUs change, until ctx ends.
func (m *member) followGPUs(ctx context.Context) error {
	if m.offer.gpus != nil {
		m.offer.gpus.Watch(ctx, func(devices []gpu.Device) {
			labels := maps.Clone(m.offer.labels)
			if labels[label.GPUs] = gpu.Format(devices); len(devices) == 0 {
				delete(labels, label.GPUs)
			}
			m.agent.SetLabels(labels)
		})
	}
	<-ctx.Done()
	return nil
}
