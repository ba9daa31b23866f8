package queue

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/shoal-cluster/shoal/scheduler"
	"github.com/shoal-cluster/shoal/scheduler/node"
)

// A world uses a Queue as a cluster does, with the real scheduler, one step at a time.
type world struct {
	Queue
	t         *testing.T
	scheduler *scheduler.Scheduler
	nodes     []*node.Node
	running   []*job // in the order of placing
	waiting   map[*Ticket]*job
}

type job struct {
	node.Request
	ticket *Ticket // nil unless it may wait
	on     *node.Node
}

// newWorld has nodes n1, n2 and so on, each with a memory of 8, 8 CPUs and 4 GPUs.
func newWorld(t *testing.T, nodes int) *world {
	t.Helper()
	s, err := scheduler.New(scheduler.Config{})
	if err != nil {
		t.Fatal(err)
	}
	w := &world{Queue: Queue{Limit: 1000}, t: t, scheduler: s, waiting: map[*Ticket]*job{}}
	for i := range nodes {
		name := fmt.Sprint("n", i+1)
		w.nodes = append(w.nodes, &node.Node{
			ID: name, Name: name, Health: 100, Capacity: node.Resources{Memory: 8, NanoCPUs: 8},
			GPUs: []node.GPU{{Index: "0"}, {Index: "1"}, {Index: "2"}, {Index: "3"}},
		})
	}
	return w
}

// parse reads a name and needs, as in "a mem=2 cpus=1 gpus=1 device=0 port=80 on=n1".
func (w *world) parse(text string) *job {
	w.t.Helper()
	words := strings.Fields(text)
	j := &job{}
	j.Name = words[0]
	for _, word := range words[1:] {
		key, value, _ := strings.Cut(word, "=")
		number, _ := strconv.Atoi(value)
		switch key {
		case "mem":
			j.Resources.Memory = int64(number)
		case "cpus":
			j.Resources.NanoCPUs = int64(number)
		case "gpus":
			j.GPUs.Count, j.GPUs.All = number, value == "all"
		case "device":
			j.GPUs.IDs = append(j.GPUs.IDs, value)
		case "port":
			j.Ports = []node.Port{{First: uint16(number), Last: uint16(number)}}
		case "on":
			j.Requirements = []node.Requirement{{Unmet: "was another", Met: func(n *node.Node) bool { return n.Name == value }}}
		default:
			w.t.Fatalf("unknown need %q", word)
		}
	}
	return j
}

// place reports whether there was a node for j, and puts it there.
func (w *world) place(j *job) bool {
	req := j.Request
	if precedence, applies := w.Precedence(&req, j.ticket); applies {
		req.Requirements = append(slices.Clip(req.Requirements), precedence)
	}
	decision, err := w.scheduler.Decide(scheduler.Query{Request: &req, Fleet: scheduler.NewFleet(w.nodes...)})
	if err != nil {
		return false
	}
	j.Container, j.on = decision.Container, decision.Node
	j.on.Add(&j.Container)
	w.running = append(w.running, j)
	w.leave(j)
	return true
}

func (w *world) join(j *job, declined ...string) error {
	wish := Wish{Request: &j.Request, Prospect: w.scheduler.Prospects(&j.Request), Declined: map[string]bool{}}
	for _, name := range declined {
		wish.Declined[name] = true
	}
	w.waiting[j.ticket] = j
	return w.Join(j.ticket, wish, w.nodes)
}

func (w *world) leave(j *job) { w.Leave(j.ticket, w.nodes) }

func (w *world) try(j *job) {
	w.t.Helper()
	if !w.place(j) {
		if err := w.join(j); err != nil {
			w.t.Fatalf("%s: %v", j.Name, err)
		}
	}
}

// patient returns a job with a ticket, not yet tried.
func (w *world) patient(text string) *job {
	w.t.Helper()
	j := w.parse(text)
	j.ticket = w.Issue(time.Hour)
	return j
}

// submit is a create that may wait.
func (w *world) submit(text string) *job {
	w.t.Helper()
	j := w.patient(text)
	w.try(j)
	return j
}

// run is a plain create, which must be placed.
func (w *world) run(text string) *job {
	w.t.Helper()
	j := w.parse(text)
	if !w.place(j) {
		w.t.Fatalf("%s was refused", text)
	}
	return j
}

// refuses is a plain create, which must not be placed.
func (w *world) refuses(text string) {
	w.t.Helper()
	if j := w.parse(text); w.place(j) {
		w.t.Fatalf("%s was placed on %s", text, j.on.Name)
	}
}

func (w *world) end(j *job) {
	w.running = slices.DeleteFunc(w.running, func(other *job) bool { return other == j })
	j.on.Remove(&j.Container)
	w.Changed(j.on)
}

// called returns the waiting jobs that have a call to answer.
func (w *world) called() (jobs []*job) {
	for _, t := range w.Tickets() {
		if len(t.Called()) > 0 {
			jobs = append(jobs, w.waiting[t])
		}
	}
	return jobs
}

func (w *world) answer(j *job) {
	w.t.Helper()
	<-j.ticket.Called()
	w.try(j)
}

// drain answers calls until there is none, the latest ticket's first: the order must not
// rest on who wakes first.
func (w *world) drain() {
	w.t.Helper()
	for range 10_000 {
		called := w.called()
		if len(called) == 0 {
			return
		}
		w.answer(called[len(called)-1])
	}
	w.t.Fatalf("%s is called again and again, and never placed", names(w.called()))
}

// waits answers all calls, and checks who is left in line.
func (w *world) waits(want string) {
	w.t.Helper()
	w.drain()
	var jobs []*job
	for _, t := range w.Tickets() {
		jobs = append(jobs, w.waiting[t])
	}
	if got := names(jobs); got != want {
		w.t.Fatalf("%q wait, want %q", got, want)
	}
}

func (w *world) calls(want string) {
	w.t.Helper()
	if got := names(w.called()); got != want {
		w.t.Fatalf("%q are called, want %q", got, want)
	}
}

func names(jobs []*job) string {
	var all []string
	for _, j := range jobs {
		all = append(all, j.Name)
	}
	return strings.Join(all, " ")
}
