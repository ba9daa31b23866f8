package strategy

import (
	"slices"
	"sync"

	"github.com/shoal-cluster/shoal/scheduler/node"
)

const (
	// remembered is about how many requests the mix goes by. Older ones fade.
	remembered = 4096
	// staleShare is how much news makes a forecast stale. Each new one costs every node its cached scores.
	staleShare = 0.1

	// assumedJobs is how many jobs of a whole node the mix has before any request has come.
	assumedJobs = 2
	// assumedShare is how many more it has for each job that it knows.
	assumedShare = 0.01
	// assumedFullness is the share of its node's CPU and memory that such a job takes.
	assumedFullness = 0.75
)

// A jobMix learns which GPU jobs are likely, from the requests that it is told of and the containers that exist.
type jobMix struct {
	mu        sync.Mutex
	requested tally
	requests  float64 // in the tally
	wholeNode float64 // how many of them were for all the GPUs of a node
	news      float64 // requests since the latest forecast

	latest   forecast
	basis    census // of the latest forecast
	editions int
}

// A census sums up a fleet's GPU nodes, to tell cheaply when a forecast is stale.
type census struct {
	hardware shape
	jobs     float64
}

func censusOf(nodes []*node.Node) (c census) {
	for _, n := range nodes {
		if len(n.GPUs) > 0 {
			c.hardware = c.hardware.plus(shapeOf(n.Capacity, len(n.GPUs)))
			holding, released := n.GPUJobs()
			c.jobs += float64(len(holding) + len(released))
		}
	}
	return c
}

func (m *jobMix) observe(req *node.Request) {
	if !req.GPUs.Any() {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if req.GPUs.All {
		m.wholeNode++
	} else {
		m.requested.add(shapeOf(req.Resources, req.GPUs.Number()))
	}
	m.news++
	if m.requests++; m.requests >= remembered {
		m.requests, m.wholeNode = m.requests/2, m.wholeNode/2
		m.requested.halve()
	}
}

// edition changes whenever the forecast does.
func (m *jobMix) edition() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.editions
}

// forecast returns none for a fleet without GPUs.
func (m *jobMix) forecast(field Field) forecast {
	now := censusOf(field.All)
	m.mu.Lock()
	defer m.mu.Unlock()
	known := max(m.basis.jobs, m.requests-m.news)
	if now.hardware == m.basis.hardware && max(m.news, now.jobs-known) <= staleShare*known {
		return m.latest
	}
	fresh := m.newForecast(field.All)
	if !field.DryRun {
		m.latest, m.basis, m.news = fresh, now, 0
		m.editions++
	}
	return fresh
}

// newForecast goes by the requests seen and the containers that exist. The caller holds m.mu.
func (m *jobMix) newForecast(nodes []*node.Node) forecast {
	machines, jobs, allGPUs := tally{}, tally{}, 0.0
	for _, n := range nodes {
		if len(n.GPUs) > 0 {
			machines.add(shapeOf(n.Capacity, len(n.GPUs)))
			allGPUs += float64(len(n.GPUs))
			for _, job := range slices.Concat(n.GPUJobs()) {
				jobs.add(shapeOf(job.Resources, job.GPUs.On(n)))
			}
		}
	}
	// A container that exists may have been seen as a request too, and must not count twice.
	jobs.raiseTo(m.requested)
	likely, kinds := jobs.groups(), machines.groups()

	// Some jobs of a whole node are assumed whatever has come, since a node is easily broken up and slow to clear.
	wholeNode := m.wholeNode + assumedJobs + assumedShare*totalWeight(likely)
	for _, kind := range kinds {
		job := shape{assumedFullness * kind.cpu, assumedFullness * kind.memory, kind.gpus}
		likely = append(likely, group{job, wholeNode * kind.weight * kind.gpus / allGPUs})
	}
	return forecastOf(likely, kinds)
}
