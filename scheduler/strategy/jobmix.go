package strategy

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"sync"

	"github.com/shoal-cluster/shoal/scheduler/node"
)

const (
	// remembered is about how many requests the mix goes by. Older ones fade.
	remembered = 4096
	// maxLikelyJobs bounds the cost of a score.
	maxLikelyJobs = 64
	// staleShare is how much news makes a forecast stale. Each new one costs every node its cached scores.
	staleShare = 0.1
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
			for range n.GPUJobs() {
				c.jobs++
			}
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
		m.requested = m.requested.with(shapeOf(req.Resources, max(req.GPUs.Count, 0)+len(req.GPUs.IDs)))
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

func (m *jobMix) newForecast(nodes []*node.Node) forecast {
	var machines, jobs tally
	allGPUs := 0.0
	for _, n := range nodes {
		if len(n.GPUs) > 0 {
			machines, allGPUs = machines.with(shapeOf(n.Capacity, len(n.GPUs))), allGPUs+float64(len(n.GPUs))
			for job := range n.GPUJobs() {
				jobs = jobs.with(shapeOf(job.Resources, job.GPUs.On(n)))
			}
		}
	}
	// A container that exists may have been seen as a request too, and must not count twice.
	jobs = jobs.orMore(m.requested)
	likely, kinds := jobs.groups(), machines.groups()

	// Some jobs of a whole node are assumed whatever has come, since a node is easily broken up and slow to clear.
	wholeNode := P0 + P1*jobs.total() + m.wholeNode
	for _, kind := range kinds {
		job := shape{PF * kind.cpu, PF * kind.memory, kind.gpus}
		likely = append(likely, likelyJob{job, wholeNode * kind.weight * kind.gpus / allGPUs})
	}
	return byScarcity(likely, kinds)
}

// byScarcity weights counts of jobs by the GPUs that they ask for, as a share of the GPUs on the kinds of node that
// could hold them. So a job that few nodes can take has those nodes kept for it.
func byScarcity(jobs, kinds []likelyJob) forecast {
	for i, job := range jobs {
		supply := 0.0
		for _, kind := range kinds {
			if kind.holds(job.shape) {
				supply += kind.weight * kind.gpus
			}
		}
		if jobs[i].weight = 0; supply > 0 {
			jobs[i].weight = job.weight * math.Pow(job.gpus, GW) / math.Pow(supply, SW)
		}
	}
	jobs = slices.DeleteFunc(jobs, func(job likelyJob) bool { return job.weight == 0 })
	slices.SortStableFunc(jobs, func(a, b likelyJob) int { return cmp.Compare(b.weight, a.weight) })
	jobs = jobs[:min(len(jobs), maxLikelyJobs)]
	total := 0.0
	for _, job := range jobs {
		total += job.weight
	}
	for i := range jobs {
		jobs[i].weight /= total
	}
	return jobs
}

// A tally counts shapes. Those within about a fifth of each other count together, as their mean.
type tally map[shape]likelyJob

func (t tally) with(s shape) tally {
	if t == nil {
		t = tally{}
	}
	quarterOctave := func(amount float64) float64 { return math.Round(4 * math.Log2(1+amount)) }
	key := shape{quarterOctave(s.cpu), quarterOctave(s.memory), s.gpus}
	group := t[key]
	group.weight++
	group.shape = shape{
		group.cpu + (s.cpu-group.cpu)/group.weight, group.memory + (s.memory-group.memory)/group.weight, s.gpus,
	}
	t[key] = group
	return t
}

// orMore returns t, with other's group wherever that is the larger.
func (t tally) orMore(other tally) tally {
	if t == nil {
		t = tally{}
	}
	for key, group := range other {
		if group.weight > t[key].weight {
			t[key] = group
		}
	}
	return t
}

func (t tally) halve() {
	for key, group := range t {
		if group.weight /= 2; group.weight < 0.5 {
			delete(t, key)
		} else {
			t[key] = group
		}
	}
}

func (t tally) total() (sum float64) {
	for _, group := range t.groups() {
		sum += group.weight
	}
	return sum
}

// groups has a fixed order, so that sums over them are rounded the same each time.
func (t tally) groups() []likelyJob {
	return slices.SortedFunc(maps.Values(t), func(a, b likelyJob) int {
		return cmp.Or(cmp.Compare(a.gpus, b.gpus), cmp.Compare(a.cpu, b.cpu), cmp.Compare(a.memory, b.memory))
	})
}

func (s shape) plus(o shape) shape { return shape{s.cpu + o.cpu, s.memory + o.memory, s.gpus + o.gpus} }
