package integration

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
)

var raceSeeds = flag.Uint64("race-seeds", 4, "how many seeds TestConcurrentCallsAnswerAsOneEngine tries")

const (
	racingClients  = 4
	callsPerClient = 120
	// sharedNames is how many names there are of each kind. With so few, the clients' calls collide.
	sharedNames = 2
)

// oneEngine is the model: all that one engine knows of the shared names, by their numbers.
// An empty string means that nothing has the name.
type oneEngine struct {
	containers [sharedNames + 1]modelContainer
	volumes    [sharedNames]string // the label that tells one from the next of its name
	networks   [sharedNames]string // IDs
	tags       [sharedNames]string // image IDs
	calls      [racingClients]callInProgress
}

// modelContainer is what holds a container's name. An engine reserves a name before the container
// is there, and frees it after that has gone. In between, the container may or may not be seen.
type modelContainer struct {
	id, image string
	volume    int // -1 for none
	mounted   bool
	present   bool
}

// callInProgress is what a call has done and looked up so far.
type callInProgress struct {
	stepsTaken int
	found      modelContainer
	oldName    int
	// wants is the container name that a rename is after. Others may be refused it meanwhile.
	wants [sharedNames + 1]bool
}

// A step is an atomic part of a call. It reports whether the call's answer allows it in that state.
type step func(*oneEngine, *callInProgress) bool

// modelStep is a step with its place in its call. A call's steps happen in order, each at some
// moment between the request and the answer.
type modelStep struct {
	client, index int
	last          bool
	take          step
}

var oneEngineModel = porcupine.Model{
	Init: func() any { return oneEngine{} },
	Step: func(before, input, _ any) (bool, any) {
		state, s := before.(oneEngine), input.(modelStep)
		call := &state.calls[s.client]
		if call.stepsTaken != s.index || !s.take(&state, call) {
			return false, before
		}
		if call.stepsTaken++; s.last {
			*call = callInProgress{}
		}
		return true, state
	},
}

// observe is the one step of a call that changes nothing.
func observe(holds func(*oneEngine) bool) []step {
	return []step{func(e *oneEngine, _ *callInProgress) bool { return holds(e) }}
}

// swap is the one step of a call that gives a name a new meaning, or none. An engine would do
// that only if the name's being taken is as expected.
func swap(name func(*oneEngine) *string, taken bool, meaning string) []step {
	return observe(func(e *oneEngine) bool {
		was := *name(e)
		*name(e) = meaning
		return (was != "") == taken
	})
}

func means(name func(*oneEngine) *string, meaning string) []step {
	return observe(func(e *oneEngine) bool { return *name(e) == meaning })
}

func taken(name func(*oneEngine) *string) []step {
	return observe(func(e *oneEngine) bool { return *name(e) != "" })
}

// A racer is one client. Each of its methods makes a call, and returns the steps that one engine
// would have taken to give that answer, or none if it never gives it.
type racer struct {
	*rig.Cluster
	random *rand.Rand
	images []string // the IDs of base0 and base1, whose tags nobody touches
	// last is the latest call with its answer.
	last string
}

func (r *racer) call(format string, args ...any) rig.Answer {
	return r.note(fmt.Sprintf(format, args...), r.Call(format, args...))
}

func (r *racer) note(request string, a rig.Answer) rig.Answer {
	r.last = fmt.Sprintf("%s: %d %.160s", request, a.Status, strings.TrimSpace(a.Body))
	return a
}

func (r *racer) containerName() int { return r.random.IntN(sharedNames + 1) }

func (r *racer) createContainer() []step {
	name, tag, volume := r.containerName(), r.random.IntN(sharedNames+1), -1
	args, image := fmt.Sprintf("--name box%d -e constraint:node==~n%d", name, 1+r.random.IntN(len(r.Engines))), "base0"
	// A cluster may refuse a volume and a network together, since they can be on different nodes.
	if shared := r.random.IntN(sharedNames); r.random.IntN(2) == 0 {
		args, volume = fmt.Sprintf("%s -v v%d:/d", args, shared), shared
	} else {
		args = fmt.Sprintf("%s --network net%d", args, shared)
	}
	if tag < sharedNames {
		image = fmt.Sprint("tag", tag)
	}
	a := r.note("create "+args+" "+image, r.TryCreate("%s %s top", args, image))
	id := a.Get("Id")
	switch {
	case a.Status == 404 && tag < sharedNames:
		return observe(func(e *oneEngine) bool { return e.tags[tag] == "" })
	case a.Status == 409:
		return inUse(name)
	case a.Status != 201:
		return nil
	}
	return []step{
		func(e *oneEngine, call *callInProgress) bool {
			if call.found.image = r.images[0]; tag < sharedNames {
				call.found.image = e.tags[tag]
			}
			return call.found.image != ""
		},
		func(e *oneEngine, call *callInProgress) bool {
			free := e.containers[name].id == ""
			e.containers[name] = modelContainer{id: id, image: call.found.image, volume: volume}
			return free
		},
		func(e *oneEngine, _ *callInProgress) bool {
			if volume >= 0 && e.volumes[volume] == "" {
				e.volumes[volume] = "made by "
			}
			e.containers[name].mounted = true
			return true
		},
		func(e *oneEngine, _ *callInProgress) bool {
			e.containers[name].present = true
			return true
		},
	}
}

func absent(name int) []step {
	return observe(func(e *oneEngine) bool { return !e.containers[name].present })
}

func inUse(name int) []step {
	return observe(func(e *oneEngine) bool {
		return e.containers[name].id != "" ||
			slices.ContainsFunc(e.calls[:], func(call callInProgress) bool { return call.wants[name] })
	})
}

// wanting returns the steps of a rename, which wants its new name from before the first step until after the last.
func wanting(name int, steps ...step) []step {
	want := func(_ *oneEngine, call *callInProgress) bool {
		call.wants[name] = true
		return true
	}
	return slices.Concat([]step{want}, steps, []step{want})
}

func lookUp(name int) step {
	return func(e *oneEngine, call *callInProgress) bool {
		call.found = e.containers[name]
		return call.found.id != ""
	}
}

// withdraw hides the container that was looked up, under whichever name it has by now.
func withdraw(e *oneEngine, call *callInProgress) bool {
	call.oldName = slices.IndexFunc(e.containers[:], func(c modelContainer) bool {
		return c.id == call.found.id && c.present
	})
	if call.oldName >= 0 {
		e.containers[call.oldName].present, e.containers[call.oldName].mounted = false, false
	}
	return call.oldName >= 0
}

func freeOldName(e *oneEngine, call *callInProgress) bool {
	e.containers[call.oldName] = modelContainer{}
	return true
}

func (r *racer) removeContainer() []step {
	name := r.containerName()
	switch r.call("DELETE /containers/box%d", name).Status {
	case 204:
		return []step{lookUp(name), withdraw, freeOldName}
	case 404:
		return absent(name)
	}
	return nil
}

func (r *racer) renameContainer() []step {
	from := r.containerName()
	to := (from + 1 + r.random.IntN(sharedNames)) % (sharedNames + 1)
	switch r.call("POST /containers/box%d/rename?name=box%d", from, to).Status {
	case 204:
		reserve := func(e *oneEngine, call *callInProgress) bool {
			free := e.containers[to].id == ""
			e.containers[to] = modelContainer{id: call.found.id, image: call.found.image, volume: call.found.volume}
			return free
		}
		commit := func(e *oneEngine, call *callInProgress) bool {
			found := withdraw(e, call)
			e.containers[to].present, e.containers[to].mounted = true, true
			return found
		}
		return wanting(to, lookUp(from), reserve, commit, freeOldName)
	case 400: // another call has given it that name meanwhile
		return wanting(to, lookUp(from), func(e *oneEngine, call *callInProgress) bool {
			return e.containers[to].id == call.found.id
		})
	case 409:
		return inUse(to)
	case 404: // it may have gone only after it was looked up
		return wanting(to, absent(from)...)
	}
	return nil
}

func (r *racer) readContainer() []step {
	name := r.containerName()
	var id, image string
	if r.random.IntN(2) == 0 {
		a := r.call("GET /containers/box%d/json", name)
		if id, image = a.Get("Id"), a.Get("Image"); a.Status != 200 && a.Status != 404 {
			return nil
		}
	} else {
		a := r.call("GET /containers/json%s&all=1", filtered(fmt.Sprintf("name=^box%d$", name)))
		if id, image = a.Get("0.Id"), a.Get("0.ImageID"); a.Status != 200 || a.Get("1") != "" {
			return nil
		}
	}
	if id == "" {
		return absent(name)
	}
	return observe(func(e *oneEngine) bool { return e.containers[name].id == id && e.containers[name].image == image })
}

func (r *racer) callOnVolume() []step {
	number := r.random.IntN(sharedNames)
	name := func(e *oneEngine) *string { return &e.volumes[number] }
	usedBy := func(e *oneEngine, counts func(modelContainer) bool) bool {
		return slices.ContainsFunc(e.containers[:], func(c modelContainer) bool {
			return c.id != "" && c.volume == number && counts(c)
		})
	}
	switch r.random.IntN(5) {
	case 0:
		mine := fmt.Sprint(r.random.Uint32())
		a := r.call(`POST /volumes/create {"Name":"v%d","Labels":{"maker":%q}}`, number, mine)
		if maker := a.Get("Labels.maker"); a.Status == 201 && maker == mine {
			return swap(name, false, "made by "+mine)
		} else if a.Status == 201 {
			return means(name, "made by "+maker)
		}
	case 1, 2:
		switch r.call("DELETE /volumes/v%d", number).Status {
		case 204:
			return observe(func(e *oneEngine) bool {
				existed := e.volumes[number] != ""
				e.volumes[number] = ""
				return existed && !usedBy(e, func(c modelContainer) bool { return c.mounted })
			})
		case 404:
			return means(name, "")
		case 409:
			return observe(func(e *oneEngine) bool { return usedBy(e, func(modelContainer) bool { return true }) })
		}
	case 3:
		if a := r.call("GET /volumes/v%d", number); a.Status == 200 {
			return means(name, "made by "+a.Get("Labels.maker"))
		} else if a.Status == 404 {
			return means(name, "")
		}
	default:
		switch a := r.call("GET /volumes%s", filtered(fmt.Sprint("name=v", number))); a.Get("Volumes.#") {
		case "0":
			return means(name, "")
		case "1":
			return means(name, "made by "+a.Get("Volumes.0.Labels.maker"))
		}
	}
	return nil
}

func (r *racer) callOnNetwork() []step {
	number := r.random.IntN(sharedNames)
	name := func(e *oneEngine) *string { return &e.networks[number] }
	switch r.random.IntN(5) {
	case 0, 1:
		if a := r.call(`POST /networks/create {"Name":"net%d"}`, number); a.Status == 201 {
			return swap(name, false, a.Get("Id"))
		} else if a.Status == 409 {
			return taken(name)
		}
	case 2:
		if a := r.call("DELETE /networks/net%d", number); a.Status == 204 {
			return swap(name, true, "")
		} else if a.Status == 404 {
			return means(name, "")
		}
	case 3:
		if a := r.call("GET /networks/net%d", number); a.Status == 200 || a.Status == 404 {
			return means(name, a.Get("Id"))
		}
	default:
		if a := r.call("GET /networks%s", filtered(fmt.Sprint("name=net", number))); a.Status == 200 && a.Get("1") == "" {
			return means(name, a.Get("0.Id"))
		}
	}
	return nil
}

func (r *racer) callOnTag() []step {
	number := r.random.IntN(sharedNames)
	name := func(e *oneEngine) *string { return &e.tags[number] }
	switch r.random.IntN(4) {
	case 0, 1:
		if base := r.random.IntN(len(r.images)); r.call("POST /images/base%d/tag?repo=tag%d", base, number).Status == 201 {
			return observe(func(e *oneEngine) bool {
				e.tags[number] = r.images[base]
				return true
			})
		}
	case 2:
		if a := r.call("DELETE /images/tag%d", number); a.Status == 200 {
			return swap(name, true, "")
		} else if a.Status == 404 {
			return means(name, "")
		}
	default:
		if a := r.call("GET /images/tag%d/json", number); a.Status == 200 || a.Status == 404 {
			return means(name, a.Get("Id"))
		}
	}
	return nil
}

// race makes the client's calls, and returns their steps.
func (r *racer) race(t *testing.T, client int, began time.Time) (history []porcupine.Operation) {
	kinds := []func() []step{
		r.createContainer, r.createContainer, r.removeContainer, r.removeContainer, r.renameContainer, r.readContainer,
		r.callOnVolume, r.callOnVolume, r.callOnNetwork, r.callOnNetwork, r.callOnTag,
	}
	for range callsPerClient {
		called := time.Since(began)
		steps := kinds[r.random.IntN(len(kinds))]()
		answered := time.Since(began)
		if steps == nil {
			t.Errorf("one engine never answers so: %s", r.last)
		}
		for i, take := range steps {
			history = append(history, porcupine.Operation{
				ClientId: client, Call: int64(called), Return: int64(answered), Metadata: r.last,
				Input: modelStep{client: client, index: i, last: i == len(steps)-1, take: take},
			})
		}
	}
	return history
}

// explainHistory lists the calls around the first that no order can account for.
func explainHistory(history []porcupine.Operation, info porcupine.LinearizationInfo) string {
	longest := slices.MaxFunc(info.PartialLinearizations()[0], func(a, b []int) int { return len(a) - len(b) })
	stuck := int64(1 << 62)
	for i, op := range history {
		if !slices.Contains(longest, i) {
			stuck = min(stuck, op.Return)
		}
	}
	calls := slices.DeleteFunc(slices.Clone(history), func(op porcupine.Operation) bool {
		return op.Call > stuck || op.Input.(modelStep).index > 0
	})
	slices.SortFunc(calls, func(a, b porcupine.Operation) int { return int(a.Call - b.Call) })
	var text strings.Builder
	for _, op := range calls[max(len(calls)-40, 0):] {
		mark := map[bool]string{true: "=>", false: "  "}[op.Return == stuck]
		fmt.Fprintf(&text, "%s %8d..%8d µs  client %d  %s\n", mark, op.Call/1e3, op.Return/1e3, op.ClientId, op.Metadata)
	}
	return text.String()
}

// The seed fixes each client's calls. How they interleave is up to the machine.
func TestConcurrentCallsAnswerAsOneEngine(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	for seed := range *raceSeeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			engines := rig.NewEngines(t, 3, simengine.Options{})
			engines[0].PreloadImages("base0", "base1")
			c := rig.Manage(t, engines)
			baseImages := func() []string {
				return []string{
					c.Call("GET /images/base0/json").Is(200).Get("Id"), c.Call("GET /images/base1/json").Is(200).Get("Id"),
				}
			}
			images, began := baseImages(), time.Now()
			history := slices.Concat(rig.AtOnce(racingClients, func(client int) []porcupine.Operation {
				r := &racer{Cluster: c, random: rand.New(rand.NewPCG(seed, uint64(client))), images: images}
				return r.race(t, client, began)
			})...)

			if result, info := porcupine.CheckOperationsVerbose(oneEngineModel, history, time.Minute); result != porcupine.Ok {
				t.Errorf("no order of the calls explains their answers (%s):\n%s", result, explainHistory(history, info))
			}
			equal(t, "the images whose tags nobody touched", baseImages(), images)
			held := strings.Fields(strings.Join(volumesHeld(c), " "))
			equal(t, "volumes, of which each is on one node", len(held), len(slices.Compact(slices.Sorted(slices.Values(held)))))
		})
	}
}
