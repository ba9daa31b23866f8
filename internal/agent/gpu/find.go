package gpu

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/shoal-cluster/shoal/internal/wire/pace"
)

const (
	// findTimeout allows for a driver that has to wake each card.
	findTimeout = 30 * time.Second
	// searchInterval is how often a machine that shows no GPU is checked again. Its driver may be about to load.
	searchInterval = 5 * time.Second
	// recheckInterval is the same for a machine that has GPUs. It is longer because each check wakes the cards.
	recheckInterval = time.Minute

	// migField is a field of nvidia-smi's queries. Drivers from before cards could be partitioned refuse it.
	migField = "mig.mode.current"
)

// These match the lines of `nvidia-smi -L`, which lists each card's MIG instances under it.
var (
	cardLine     = regexp.MustCompile(`^GPU (\d+):`)
	instanceLine = regexp.MustCompile(`^\s+MIG .*Device\s+(\d+): \(UUID: (\S+)\)`)
)

// A Watcher follows this machine's GPUs. It is not safe for concurrent use.
type Watcher struct {
	Log logrus.FieldLogger

	devices []Device
	failing bool
}

// Look returns the GPUs that are there now, or none if nvidia-smi fails.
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

// Watch calls changed each time that the GPUs differ from the last result of Look, until ctx ends.
func (w *Watcher) Watch(ctx context.Context, changed func([]Device)) {
	for {
		interval := recheckInterval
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

// Find asks nvidia-smi for this machine's GPUs. A machine without that program has none.
// A card in MIG mode cannot be used whole, so its instances take its place.
func Find(ctx context.Context) ([]Device, error) {
	ctx, cancel := context.WithTimeout(ctx, findTimeout)
	defer cancel()
	cards, err := run(ctx, "--query-gpu=index,uuid,"+migField, "--format=csv,noheader")
	if err != nil && strings.Contains(err.Error(), migField) {
		cards, err = run(ctx, "--query-gpu=index,uuid", "--format=csv,noheader")
	}
	if errors.Is(err, exec.ErrNotFound) {
		return nil, nil
	}
	var listing string
	if err == nil && strings.Contains(cards, "Enabled") {
		listing, err = run(ctx, "-L")
	}
	if err != nil {
		return nil, err
	}

	var pairs []string
	for line := range strings.Lines(cards) {
		index, rest, _ := strings.Cut(strings.TrimSpace(line), ",")
		if uuid, mode, _ := strings.Cut(rest, ","); strings.TrimSpace(mode) == "Enabled" {
			pairs = append(pairs, instancesOf(index, listing)...)
		} else if index != "" {
			pairs = append(pairs, index+"="+uuid)
		}
	}
	devices, err := Parse(strings.Join(pairs, ","))
	if err != nil {
		return nil, fmt.Errorf("read the output of nvidia-smi: %w", err)
	}
	return devices, nil
}

// instancesOf returns a card's MIG instances as [Parse] reads them.
func instancesOf(index, listing string) (pairs []string) {
	var under string
	for line := range strings.Lines(listing) {
		if card := cardLine.FindStringSubmatch(line); card != nil {
			under = card[1]
		} else if instance := instanceLine.FindStringSubmatch(line); instance != nil && under == index {
			pairs = append(pairs, index+":"+instance[1]+"="+instance[2])
		}
	}
	return pairs
}

func run(ctx context.Context, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, "nvidia-smi", args...)
	var stderr strings.Builder
	cmd.Stderr, cmd.WaitDelay = &stderr, time.Second
	out, err := cmd.Output()
	if err != nil {
		complaint, _, _ := strings.Cut(strings.TrimSpace(string(out)+stderr.String()), "\n") // It is usually on stdout.
		return "", fmt.Errorf("nvidia-smi: %w: %q", err, complaint)
	}
	return string(out), nil
}
