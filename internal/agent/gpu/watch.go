package gpu

import (
	"context"
	"slices"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/shoal-cluster/shoal/internal/wire/pace"
)

const (
	// searchInterval is for a machine that shows no GPU: its driver may be about to load.
	searchInterval = 5 * time.Second
	// reviewInterval is for one that does. It is longer because each look wakes the cards.
	reviewInterval = time.Minute
)

// A Watcher follows this machine's GPUs. It is not safe for concurrent use.
type Watcher struct {
	Log logrus.FieldLogger

	devices []Device
	failing bool
}

// Look returns the GPUs that are there now, which are none while nvidia-smi fails.
func (w *Watcher) Look(ctx context.Context) []Device {
	devices, err := Find(ctx)
	if ctx.Err() != nil {
		return w.devices
	}
	if err != nil && !w.failing {
		w.Log.WithError(err).Warn("Offering no GPU until nvidia-smi works: mend the driver, or state them with --gpus")
	}
	w.devices, w.failing = devices, err != nil
	return devices
}

// Watch calls changed each time that the GPUs differ from the last look, until ctx ends.
func (w *Watcher) Watch(ctx context.Context, changed func([]Device)) {
	for {
		interval := reviewInterval
		if len(w.devices) == 0 {
			interval = searchInterval
		}
		if !pace.Pause(ctx, interval) {
			return
		}
		was := w.devices
		if is := w.Look(ctx); !slices.Equal(was, is) {
			w.Log.Infof("The GPUs on offer are now: %s", Format(is))
			changed(is)
		}
	}
}
