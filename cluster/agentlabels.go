package cluster

import (
	"context"
	"time"

	"github.com/shoal-cluster/shoal/internal/wire/pace"
)

const (
	// labelsPause comes between two rounds of questions to the agents, and labelsPace between two
	// questions, each of which is a TLS handshake.
	labelsPause = 10 * time.Second
	labelsPace  = 100 * time.Millisecond
	// labelsTimeout keeps a hung agent from holding up the round.
	labelsTimeout = 2 * time.Second
)

// followAgentLabels notices the labels that change while an agent runs, as when its GPUs' driver loads late.
func (c *Cluster) followAgentLabels(ctx context.Context) {
	for c.config.Agents != nil && pace.Pause(ctx, labelsPause) {
		for _, e := range c.engines.Healthy() {
			if !pace.Pause(ctx, labelsPace) {
				return
			}
			asking, cancel := context.WithTimeout(ctx, labelsTimeout)
			_ = e.RefreshLabels(asking) // or in the next round
			cancel()
		}
	}
}
