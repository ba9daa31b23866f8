package reschedule

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"slices"
	"time"

	"github.com/moby/sys/atomicwriter"
	"golang.org/x/time/rate"

	"github.com/shoal-cluster/shoal/internal/wire/pace"
)

const saveInterval = 100 * time.Millisecond

// savedEnd is an end that no primary had recorded when it was saved. The saved views cannot
// stand in for it: they show neither why a container ended, nor that one was removed.
type savedEnd struct {
	subject
	Sighting
}

// Run keeps the witness's file up to date until ctx ends.
func (w *Witness) Run(ctx context.Context) {
	warning := rate.Sometimes{Interval: time.Minute}
	for lasts := true; lasts; {
		lasts = pace.Pause(ctx, saveInterval)
		if !w.unsaved.Swap(false) {
			continue
		}
		if err := w.save(); err != nil {
			w.unsaved.Store(true)
			warning.Do(func() { w.log.WithError(err).Warn("Cannot save which containers have ended, and will keep trying") })
		}
	}
}

func (w *Witness) save() error {
	var ends []savedEnd
	w.mu.Lock()
	for _, about := range w.heard.Keys() {
		if h, _ := w.heard.Peek(about); h.Final || h.Removed {
			ends = append(ends, savedEnd{about, h.Sighting})
		}
	}
	w.mu.Unlock()
	if !w.storeMayLag() {
		ends = slices.DeleteFunc(ends, func(end savedEnd) bool {
			task, covered := w.store.TaskIn(end.ContainerID)
			return !covered || !task.Running && !end.Removed
		})
	}
	data, err := json.Marshal(ends)
	if err != nil {
		return err
	}
	return atomicwriter.WriteFile(w.file, data, 0o600)
}

func (w *Witness) load() error {
	data, err := os.ReadFile(w.file)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	var ends []savedEnd
	if err := json.Unmarshal(data, &ends); err != nil {
		return err
	}
	for _, end := range ends {
		w.heard.Add(end.subject, heard{Sighting: end.Sighting})
	}
	return nil
}
