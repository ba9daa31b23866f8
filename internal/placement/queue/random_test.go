package queue

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
)

// randomNeeds returns needs that an empty node of the world can meet.
func randomNeeds(r *rand.Rand, nodes int) string {
	var needs strings.Builder
	for _, need := range []string{
		fmt.Sprint(" mem=", 1+r.IntN(8)),
		fmt.Sprint(" cpus=", 1+r.IntN(8)),
		[]string{" gpus=1", " gpus=3", " gpus=all", " device=0", " device=1 device=3", " device=2 gpus=1"}[r.IntN(6)],
		fmt.Sprint(" port=", 80+r.IntN(2)),
		fmt.Sprint(" on=n", 1+r.IntN(nodes)),
	} {
		if r.IntN(5) < 2 {
			needs.WriteString(need)
		}
	}
	return needs.String()
}

// step does one random thing. Calls are answered late and in any order.
func (w *world) step(r *rand.Rand, name string) {
	called, waiting := w.called(), w.Tickets()
	switch roll := r.IntN(20); {
	case roll < 7:
		w.submit(name + randomNeeds(r, len(w.nodes)))
	case roll < 9:
		w.place(w.parse(name + randomNeeds(r, len(w.nodes))))
	case roll < 13 && len(called) > 0:
		w.answer(called[r.IntN(len(called))])
	case roll < 17 && len(w.running) > 0:
		w.end(w.running[r.IntN(len(w.running))])
	case roll == 17 && len(waiting) > 0:
		w.leave(w.waiting[waiting[r.IntN(len(waiting))]])
	case roll == 18 && len(waiting) > 0:
		w.try(w.waiting[waiting[r.IntN(len(waiting))]]) // unasked
	case roll == 19:
		n := w.nodes[r.IntN(len(w.nodes))]
		n.Health = 100 - n.Health
		w.Changed(n)
	}
}

// noneIsForgotten answers all calls, and checks that no try would succeed: nobody sleeps beside room.
func (w *world) noneIsForgotten() {
	w.t.Helper()
	w.drain()
	for _, ticket := range w.Tickets() {
		if j := w.waiting[ticket]; w.place(j) {
			w.t.Fatalf("%s fits %s, and was not called", j.Name, j.on.Name)
		}
	}
}

func TestEveryWaiterIsCalledInTheEnd(t *testing.T) {
	for seed := range uint64(200) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			r := rand.New(rand.NewPCG(seed, 0))
			w := newWorld(t, 1+r.IntN(4))
			for i := range 200 {
				w.step(r, fmt.Sprint("j", i))
				if r.IntN(10) == 0 {
					w.noneIsForgotten()
				}
			}

			for _, n := range w.nodes {
				n.Health = 100
				w.Changed(n)
			}
			for w.noneIsForgotten(); len(w.running) > 0; w.noneIsForgotten() {
				w.end(w.running[r.IntN(len(w.running))])
			}
			w.waits("")
		})
	}
}

// The first in line needs only the end of what was there before it, however many come after.
func TestFirstInLineIsPlacedUnderAnyPressure(t *testing.T) {
	for seed := range uint64(200) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			r := rand.New(rand.NewPCG(seed, 1))
			w := newWorld(t, 1+r.IntN(4))
			for range 30 {
				w.place(w.parse("old" + randomNeeds(r, len(w.nodes))))
			}
			old := append([]*job(nil), w.running...)
			requests := []string{"mem=8", "mem=5 cpus=7", "gpus=all", "gpus=3 mem=2", "device=0 device=2"}
			first := w.submit("first " + requests[r.IntN(5)])
			for _, j := range old {
				for range 3 {
					w.submit("later" + randomNeeds(r, len(w.nodes)))
				}
				w.end(j)
				w.drain()
			}
			if first.on == nil {
				t.Error("the first still waits")
			}
		})
	}
}
