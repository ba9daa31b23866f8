package spec

import (
	"strings"
	"time"

	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/label"
)

// Placement is what a container's own labels say of how to place it. An image's labels
// have no say: whoever built it does not run this cluster.
type Placement struct {
	Strategy string
	Spread   []string // node labels
	Wait     time.Duration
}

func (c *Container) readPlacement() (err error) {
	c.Placement.Strategy = strings.TrimSpace(c.Labels[label.Strategy])
	seen := map[string]bool{"": true}
	for key := range strings.SplitSeq(c.Labels[label.Spread], ",") {
		if key = strings.TrimSpace(key); !seen[key] {
			c.Placement.Spread, seen[key] = append(c.Placement.Spread, key), true
		}
	}
	if text := strings.TrimSpace(c.Labels[label.Wait]); text != "" {
		if c.Placement.Wait, err = time.ParseDuration(text); err != nil || c.Placement.Wait < 0 {
			return fault.Invalid("label %s must be a length of time such as 90s, 10m or 2h, not %q", label.Wait, text)
		}
	}
	return nil
}
