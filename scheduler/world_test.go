package scheduler

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strconv"
	"testing"

	"github.com/shoal-cluster/shoal/scheduler/internal/nodetest"
	"github.com/shoal-cluster/shoal/scheduler/node"
)

// A world is a random cluster, kept both as the scheduler sees it and in plain lists.
// It draws from small alphabets, so that requests often collide.
type world struct {
	*rand.Rand
	nodes []*node.Node
	plain []*plainNode
	lab   bool   // every node has eight GPUs, and many jobs want one
	fleet *Fleet // nil in half of the worlds
}

func pick[T any](w *world, options ...T) T { return options[w.IntN(len(options))] }

func (w *world) oneIn(n int) bool { return w.IntN(n) == 0 }

func (w *world) nodeName() string { return pick(w, w.plain...).name }

func newWorld(seed uint64, fewest, most int) *world {
	w := &world{Rand: rand.New(rand.NewPCG(seed, 0)), lab: seed%5 == 0}
	for i := range fewest + w.IntN(most-fewest+1) {
		p := &plainNode{
			name: "n" + strconv.Itoa(i),
			labels: map[string]string{
				"zone": pick(w, "eu1", "eu2", "us", ""), "rack": pick(w, "a", "b"), "containerslots": pick(w, "", "", "", "5"),
			},
			health:   100,
			capacity: node.Resources{NanoCPUs: pick[int64](w, 2, 4) * cpu, Memory: pick[int64](w, 2, 4) * gib},
			images:   pick(w, nil, []string{"redis"}, []string{"nginx", "redis"}),
		}
		gpus := pick(w, 0, 1, 2, 4)
		if w.lab {
			gpus = 8
		}
		for j := range gpus {
			p.gpus = append(p.gpus, node.GPU{Index: strconv.Itoa(j), UUID: "GPU-" + strconv.Itoa(j)})
		}
		n := &node.Node{ID: p.name, Name: p.name, Labels: p.labels, Health: p.health, Capacity: p.capacity, GPUs: p.gpus}
		n.SetImages(p.images)
		w.nodes, w.plain = append(w.nodes, n), append(w.plain, p)
	}
	if seed%4 < 2 {
		w.fleet = new(Fleet)
		for _, n := range w.nodes {
			w.fleet.Add(n)
		}
	}
	return w
}

func (w *world) config() Config {
	config := Config{Strategy: pick(w, "spread", "binpack"), Classic: w.oneIn(5)}
	if w.oneIn(2) {
		return config
	}
	for _, p := range builtInPriorities() {
		if w.oneIn(3) {
			config.Priorities = append(config.Priorities, weighted(p.Name, pick(w, 0, 0.5, 1, 3, 100, 8000)))
		}
	}
	return config
}

func (w *world) request(serial int) *plainRequest {
	app := pick(w, "web", "db", "")
	req := &plainRequest{
		Container: node.Container{
			Name: fmt.Sprintf("%s-%d", app, serial), Group: app, Labels: map[string]string{"app": app},
			Resources: node.Resources{
				NanoCPUs: pick[int64](w, 0, 0, cpu/4, cpu), Memory: pick[int64](w, 0, 0, 300*mib, gib, 2*gib),
			},
		},
		image: pick(w, "redis", "nginx", "mysql"), imageSize: pick[int64](w, 10*mib, 500*mib, 4*gib),
		strategy: pick(w, "", "", "", "spread", "binpack"),
		spread:   pick(w, nil, nil, nil, nil, []string{"zone"}, []string{"node"}, []string{"zone", "rack"}),
	}
	for range pick(w, 0, 0, 0, 1, 2) {
		number := pick[uint16](w, 80, 443)
		ip := pick(w, netip.Addr{}, netip.MustParseAddr("192.0.2.1"), netip.MustParseAddr("192.0.2.2"))
		req.Ports = append(req.Ports, node.Port{IP: ip, Protocol: pick(w, "tcp", "udp"), First: number, Last: number})
	}
	if w.oneIn(4) {
		req.GPUs = pick(w, node.GPUs{All: true}, node.GPUs{Count: 1}, node.GPUs{Count: 2},
			node.GPUs{Count: w.IntN(2), IDs: []string{pick(w, "0", "1", "GPU-3"), pick(w, "1", "GPU-0")}})
	}
	if w.lab && w.oneIn(2) {
		req.GPUs, req.Resources = node.GPUs{Count: 1}, node.Resources{}
	}
	if w.oneIn(6) {
		req.preferred = map[string]bool{w.nodeName(): true, w.nodeName(): true}
	}
	if w.oneIn(3) {
		req.caches = map[string]int{w.nodeName(): 1, w.nodeName(): 1, w.nodeName(): 2}
	}
	for range pick(w, 0, 0, 1, 1, 3) {
		e := pick(w,
			plainExpression{kind: "constraint", key: "zone", value: pick(w, "eu*", "eu1", "us")},
			plainExpression{kind: "constraint", key: "node", value: w.nodeName()},
			plainExpression{kind: "affinity", key: "image", value: pick(w, "redis", "ng*")},
			plainExpression{kind: "affinity", key: "container", value: pick(w, "web*", "*1")},
			plainExpression{kind: "affinity", key: "app", value: pick(w, "web", "db")},
			plainExpression{kind: "whitelist", key: "node", value: w.nodeName() + "|" + w.nodeName()},
		)
		e.negated, e.soft = e.kind != "whitelist" && w.oneIn(2), w.oneIn(2)
		req.expressions = append(req.expressions, e)
	}
	return req
}

func (p *plainRequest) parsed(t *testing.T) *node.Request {
	t.Helper()
	req := &node.Request{
		Container: p.Container, Image: node.Image{Name: p.image, Size: p.imageSize},
		Strategy: p.strategy, Spread: p.spread, Preferred: p.preferred, Caches: p.caches,
	}
	lists := map[string]*[]node.Expression{
		"constraint": &req.Constraints, "affinity": &req.Affinities, "whitelist": &req.Whitelists,
	}
	for _, e := range p.expressions {
		operator := "=="
		if e.negated {
			operator = "!="
		}
		if e.soft {
			operator += "~"
		}
		*lists[e.kind] = append(*lists[e.kind], nodetest.Expressions(t, e.key+operator+e.value)...)
	}
	return req
}

func (w *world) edit(i int) *node.Node {
	if w.fleet != nil {
		w.fleet.Changed(w.nodes[i])
	}
	return w.nodes[i]
}

func (w *world) decide(s *Scheduler, req *node.Request) (*Decision, error) {
	defer s.Observe(req)
	return s.Decide(Query{Request: req, Fleet: cmp.Or(w.fleet, NewFleet(w.nodes...))})
}

func (w *world) add(i int, c node.Container) {
	w.edit(i).Add(&c)
	if then, now := &w.plain[i].estimatedThen, w.plain[i].sum(estimate); !c.Released {
		then.NanoCPUs, then.Memory = min(then.NanoCPUs, now.NanoCPUs), min(then.Memory, now.Memory)
	}
	w.plain[i].containers = append(w.plain[i].containers, c)
}

// drift does one of the things that happen between two requests.
func (w *world) drift() {
	i := w.IntN(len(w.nodes))
	n, p := w.edit(i), w.plain[i]
	switch event := w.IntN(10); {
	case event == 0:
		p.health = pick(w, 0, 67, 100, 100, 100)
		n.Health = p.health
	case event == 1:
		p.reading, p.estimatedThen = node.Reading{CPU: w.Float64(), Memory: min(1.2*w.Float64(), 1)}, p.sum(estimate)
		n.SetLoad(p.reading)
	case event < 8 && len(p.containers) > 0:
		j := w.IntN(len(p.containers))
		c := p.containers[j]
		n.Remove(&c)
		p.containers = slices.Delete(p.containers, j, j+1)
		if w.oneIn(2) {
			c.Released = true
			w.add(i, c)
		}
	}
}
