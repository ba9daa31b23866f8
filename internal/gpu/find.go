package gpu

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"time"
)

// findTimeout allows for a driver that has to wake each card.
const findTimeout = 30 * time.Second

// Find asks nvidia-smi for this machine's GPUs. A machine without that program has none.
func Find(ctx context.Context) ([]Device, error) {
	ctx, cancel := context.WithTimeout(ctx, findTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, "nvidia-smi", "--query-gpu=index,uuid", "--format=csv,noheader")
	var stderr strings.Builder
	cmd.Stderr, cmd.WaitDelay = &stderr, time.Second
	out, err := cmd.Output()
	if errors.Is(err, exec.ErrNotFound) {
		return nil, nil
	}
	if err != nil {
		complaint, _, _ := strings.Cut(strings.TrimSpace(string(out)+stderr.String()), "\n") // as a rule on stdout
		return nil, fmt.Errorf("nvidia-smi: %w: %q", err, complaint)
	}
	var pairs []string
	for line := range strings.Lines(string(out)) {
		if line = strings.TrimSpace(line); line != "" {
			pairs = append(pairs, strings.Replace(line, ",", "=", 1))
		}
	}
	devices, err := Parse(strings.Join(pairs, ","))
	if err != nil {
		return nil, fmt.Errorf("read the output of nvidia-smi: %w", err)
	}
	return devices, nil
}
