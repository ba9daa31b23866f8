package nodemonitor

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/shoal-cluster/shoal/internal/agent"
	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/wire/fanout"
)

const (
	witnesses       = 3
	witnessPatience = (agent.WitnessProbes + 2) * agent.ProbeInterval

	// rollCall is how many healthy nodes are knocked on, to see if they still are.
	rollCall = 32
	// sameOutage is how much earlier a node may have failed and count as lost at the same time.
	sameOutage = 30 * time.Second
)

// hasWitness reports whether another node hears e's host, or a connection to it still
// works. If only this manager's way there is broken, its containers are of use yet.
func (v *Monitor) hasWitness(ctx context.Context, e *engine.Engine) bool {
	ctx, cancel := context.WithTimeout(ctx, witnessPatience)
	defer cancel()
	asked := []*engine.Engine{e}
	if v.Agents != nil {
		asked = append(asked, sample(slices.DeleteFunc(v.Engines.Healthy(), func(other *engine.Engine) bool { return other == e }), witnesses)...)
	}
	heard, _ := fanout.Map(asked, len(asked), func(witness *engine.Engine) (bool, error) {
		if witness == e {
			return pings(ctx, e, agent.WitnessProbes*agent.ProbeInterval), nil
		}
		answers, _ := v.Agents.Probe(ctx, witness.ID, witness.Status().Addr, e.Status().Addr) // no word is no witness
		return answers, nil
	})
	return slices.Contains(heard, true)
}

// doubt returns why this manager should not trust its eyes on an outage, or nothing. Its
// doubt lasts for a grace longer, since nodes come back one at a time.
func (v *Monitor) doubt(ctx context.Context, outage time.Time) string {
	reason := v.isolation(ctx, outage)
	v.mu.Lock()
	defer v.mu.Unlock()
	switch {
	case reason != "":
		v.isolated = time.Now()
	case time.Since(v.isolated) < v.Grace:
		reason = fmt.Sprintf("the cluster has only just come back, so it has %s to recover", v.Grace)
	}
	return reason
}

func (v *Monitor) isolation(ctx context.Context, outage time.Time) string {
	var healthy []*engine.Engine
	lost := 0
	for _, e := range v.Engines.All() {
		_, belongs := v.Store.Node(e.ID)
		switch status := e.Status(); {
		case status.State == engine.Healthy:
			healthy = append(healthy, e)
		case belongs && status.Since.After(outage.Add(-sameOutage)) && v.Store.Settings(e.ID).Availability != store.Drained:
			lost++
		}
	}

	// Health is slow to fall, so the healthy are asked afresh.
	called := sample(healthy, rollCall)
	answers, _ := fanout.Map(called, rollCall, func(e *engine.Engine) (bool, error) {
		return agent.HostAnswers(ctx, e.Status().Addr, agent.WitnessProbes), nil
	})
	present, accompanied := 0, v.Store.Accompanied()
	for i, e := range called {
		if answers[i] {
			present++
			accompanied = accompanied || e.ID != v.Store.ID()
		}
	}
	present = present * len(healthy) / max(len(called), 1)

	switch total := len(healthy) + lost; {
	case 2*present < total:
		return fmt.Sprintf("%d of %d nodes were lost at once, so the primary may be the one that is cut off "+
			"(if they are gone for good, remove them with docker node rm)", total-present, total)
	case !accompanied:
		return "the primary hears no other machine, and may be the one that is cut off"
	}
	return ""
}

func sample(engines []*engine.Engine, n int) []*engine.Engine {
	rand.Shuffle(len(engines), func(i, j int) { engines[i], engines[j] = engines[j], engines[i] })
	return engines[:min(n, len(engines))]
}
