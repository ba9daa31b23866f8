package ledger_test

import (
	"errors"
	"go/build"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/containerd/errdefs"

	"github.com/shoal-cluster/shoal/internal/placement/ledger"
	"github.com/shoal-cluster/shoal/internal/placement/queue"
	"github.com/shoal-cluster/shoal/internal/wire/label"
	"github.com/shoal-cluster/shoal/scheduler"
	"github.com/shoal-cluster/shoal/scheduler/node"
)

const gpusPerNode, maxWaiting = 2, 5

// directory has the existing containers, by ID.
type directory map[string]ledger.ProjectMember

func (d directory) InUse(name string) bool { return d.CheckName(name, ledger.Original{}) != nil }

func (d directory) CheckName(name string, original ledger.Original) error {
	for id, c := range d {
		if c.Name == name && (original.SwarmID == "" || original.ID != id) {
			return ledger.NameInUse(name, id)
		}
	}
	return nil
}

func (d directory) Project(name string) (members []ledger.ProjectMember) {
	for _, c := range d {
		if c.Labels[label.ComposeProject] == name {
			members = append(members, c)
		}
	}
	return members
}

type fixture struct {
	*testing.T
	ledger    *ledger.Ledger
	directory directory
	scheduler *scheduler.Scheduler
}

// newFixture returns a ledger that has a node for each amount of memory. They are named n0, n1 and so on.
func newFixture(t *testing.T, capacities ...int64) *fixture {
	s, err := scheduler.New(scheduler.Config{})
	if err != nil {
		t.Fatal(err)
	}
	f := &fixture{T: t, directory: directory{}, scheduler: s}
	f.ledger = ledger.New(f.directory, maxWaiting)
	for i, capacity := range capacities {
		f.ledger.SetNode(newNode("n"+strconv.Itoa(i), memory(capacity)))
	}
	return f
}

func memory(bytes int64) node.Resources { return node.Resources{Memory: bytes} }

func newNode(id string, capacity node.Resources) *node.Node {
	return &node.Node{
		ID: id, Name: id, Health: 100, Capacity: capacity, GPUs: []node.GPU{{Index: "0"}, {Index: "1"}},
		Platforms: []node.Platform{{OS: "linux", Architecture: "amd64"}},
	}
}

func (f *fixture) order(c node.Container) ledger.Order {
	return ledger.Order{Request: node.Request{Container: c}, Scheduler: f.scheduler}
}

func (f *fixture) try(order ledger.Order) (*ledger.Claim, error) {
	choice, err := f.ledger.Place(order)
	return choice.Claim, err
}

func (f *fixture) mustPlace(order ledger.Order) *ledger.Claim {
	f.Helper()
	claim, err := f.try(order)
	if err != nil {
		f.Fatal(err)
	}
	return claim
}

func (f *fixture) mustRefuse(order ledger.Order, as func(error) bool) {
	f.Helper()
	if _, err := f.try(order); !as(err) {
		f.Fatalf("%s is not refused as expected: %v", order.Name, err)
	}
}

// add puts a container on n0. It is newer than those added before it.
func (f *fixture) add(c node.Container) ledger.Ref {
	c.ID = "id-" + c.Name
	ref := ledger.Ref{NodeID: "n0", ID: c.ID, Name: c.Name}
	f.directory[c.ID] = ledger.ProjectMember{Ref: ref, Labels: c.Labels, Created: time.Unix(int64(len(f.directory)), 0)}
	f.ledger.SetContainer("n0", ledger.Container{Reservation: &c})
	return ref
}

func (f *fixture) enqueue(order ledger.Order) error {
	return f.ledger.Enqueue(order.Ticket,
		queue.Wish{Request: &order.Request, Prospect: f.scheduler.Prospects(&order.Request)})
}

func TestConcurrentCreatesGetNeitherTheSameRoomNorTheSameName(t *testing.T) {
	f := newFixture(t, 5, 5)
	var creates sync.WaitGroup
	var placed sync.Map
	for i := range 100 {
		creates.Go(func() {
			claim, err := f.try(f.order(node.Container{Name: strconv.Itoa(i % 20), Resources: memory(1)}))
			if err != nil {
				return
			}
			if _, twice := placed.LoadOrStore(claim.Name(), true); twice {
				t.Errorf("the name %s was given out twice", claim.Name())
			}
		})
	}
	creates.Wait()
	for _, id := range []string{"n0", "n1"} {
		if got := f.ledger.Usage(id).Reserved.Memory; got != 5 {
			t.Errorf("%s has %d reserved, want 5", id, got)
		}
	}
}

// Place is called again after extenders have been consulted. They must not have been asked about another name.
func TestAGeneratedNameIsFreeAndTheSameAtEachCall(t *testing.T) {
	f := newFixture(t, 1)
	order := f.order(node.Container{})
	order.SuggestedName = "calm_otter"
	seen := map[string]bool{}
	for range 12 {
		first := f.mustPlace(order)
		f.ledger.Release(first)
		name := f.mustPlace(order).Name()
		if name != first.Name() || seen[name] || !strings.HasPrefix(name, order.SuggestedName) {
			t.Fatalf("got %s and then %s, while %v are taken", first.Name(), name, seen)
		}
		seen[name] = true
	}
}

func TestAKeptNameIsGivenUpOnlyOnce(t *testing.T) {
	f := newFixture(t, 1)
	web := f.order(node.Container{Name: "web"})
	retry := f.order(node.Container{Name: "web", Resources: memory(2)})
	retry.KeptName = f.ledger.KeepName(f.mustPlace(web))
	f.mustRefuse(web, errdefs.IsConflict)
	f.mustRefuse(retry, ledger.IsRefusal)
	f.mustPlace(web)
	f.mustRefuse(retry, errdefs.IsConflict)
}

func TestAContainerOnAnotherNodeDoesNotEndAClaimOnItsName(t *testing.T) {
	f := newFixture(t, 1, 2)
	web := node.Container{Name: "web", Resources: memory(2)}
	f.mustPlace(f.order(web))
	f.add(web)
	if got := f.ledger.Usage("n1").Reserved.Memory; got != 2 {
		t.Errorf("%d is claimed, want 2", got)
	}
}

// partialDirectory has not seen every node, and so cannot tell whether a name is free.
type partialDirectory struct{ directory }

func (partialDirectory) CheckName(string, ledger.Original) error { return errdefs.ErrUnavailable }

func TestANameThatMayBeInUseStopsACreateButIsNoConflict(t *testing.T) {
	f := newFixture(t)
	f.ledger = ledger.New(partialDirectory{}, 0)
	f.ledger.SetNode(newNode("n0", memory(1)))
	f.mustRefuse(f.order(node.Container{Name: "web"}), errdefs.IsUnavailable)
	if err := f.ledger.CheckName("web"); err != nil {
		t.Error(err)
	}
}

func replica(name, service string, successor bool) node.Container {
	labels := map[string]string{label.ComposeProject: "shop", label.ComposeService: service, label.ComposeNumber: "1"}
	if successor {
		labels[label.ComposeReplace] = "any"
	}
	return node.Container{Name: name, Labels: labels, Resources: memory(1)}
}

func TestComposeRecreatesAProjectOnAFullNode(t *testing.T) {
	f := newFixture(t, 3)
	web := f.add(replica("web", "web", false))
	f.add(replica("db", "db", true)) // It was recreated earlier, and has kept the label.
	f.add(replica("cache", "cache", false))
	if got, _ := f.ledger.Predecessor(replica("", "web", true).Labels); got != web {
		t.Errorf("the predecessor is %v, want %v", got, web)
	}
	f.mustRefuse(f.order(replica("web-2", "web", false)), ledger.IsRefusal)
	f.mustRefuse(f.order(replica("mail", "mail", true)), ledger.IsRefusal)

	// Each successor counts in place of its predecessor, whether it exists or is only claimed.
	f.mustPlace(f.order(replica("new-web", "web", true)))
	f.add(replica("new-web", "web", true))
	f.mustPlace(f.order(replica("new-db", "db", true)))
	f.mustPlace(f.order(replica("new-cache", "cache", true)))
	f.mustRefuse(f.order(replica("mail", "mail", false)), ledger.IsRefusal)
	if got := f.ledger.Usage("n0").Reserved.Memory; got != 6 {
		t.Errorf("%d is reserved while both generations exist, want 6", got)
	}
}

func TestASuccessorPassesTheQueueOnlyWithItsPredecessorsRoom(t *testing.T) {
	f := newFixture(t, 2)
	f.add(replica("web", "web", false))
	waiter := f.order(node.Container{Name: "large", Resources: memory(2)})
	waiter.Ticket = f.ledger.Issue(time.Hour)
	if err := f.enqueue(waiter); err != nil {
		t.Fatal(err)
	}
	f.mustRefuse(f.order(node.Container{Name: "small", Resources: memory(1)}), ledger.IsRefusal)
	successor := f.order(replica("new-web", "web", true))
	successor.Resources = memory(2)
	f.mustRefuse(successor, ledger.IsRefusal)
	successor.Resources = memory(1)
	f.mustPlace(successor)
}

func TestAReplacementTakesTheNameOfItsOriginalAndOfItsOwnPendingTry(t *testing.T) {
	f := newFixture(t, 1)
	web := node.Container{Name: "web", Resources: memory(1), Labels: map[string]string{label.SwarmID: "task"}}
	original, order := f.add(web), f.order(web)
	f.mustRefuse(order, errdefs.IsConflict)

	order.Original = ledger.Original{Ref: original, SwarmID: "task"}
	first := f.mustPlace(order)
	f.mustRefuse(order, errdefs.IsConflict)
	f.ledger.MarkPending(first)
	other := order
	other.Original.SwarmID = "another task"
	f.mustRefuse(other, errdefs.IsConflict)
	f.mustPlace(order)
	if got := f.ledger.Usage("n0").Reserved.Memory; got != 2 {
		t.Errorf("%d is reserved for the original and one replacement, want 2", got)
	}
}

func TestAFailingNodeIsUsedOnlyIfNoOtherCouldEverFit(t *testing.T) {
	f := newFixture(t, 1)
	failing := newNode("failing", memory(4))
	failing.Failing = true
	f.ledger.SetNode(failing)
	f.add(node.Container{Name: "filler", Resources: memory(1)})
	f.mustRefuse(f.order(node.Container{Name: "small", Resources: memory(1)}), ledger.IsRefusal)
	f.mustPlace(f.order(node.Container{Name: "large", Resources: memory(2)}))
}

func TestANameGoesBackToTheNodeThatNeverAnswered(t *testing.T) {
	for what, tc := range map[string]struct {
		change func(*node.Node)
		want   string
	}{
		"less healthy than another": {func(n *node.Node) { n.Health = 34 }, "n0"},
		"unhealthy":                 {func(n *node.Node) { n.Health = 0 }, "n1"},
		"failing":                   {func(n *node.Node) { n.Failing = true }, "n1"},
		"too small":                 {func(n *node.Node) { n.Capacity = memory(1) }, "n1"},
	} {
		f := newFixture(t, 4)
		web := f.order(node.Container{Name: "web", Resources: memory(2)})
		claim := f.mustPlace(web)
		f.ledger.MarkPending(claim)
		f.ledger.Resolve(claim)
		tried := newNode("n0", memory(4))
		tc.change(tried)
		f.ledger.SetNode(tried)
		f.ledger.SetNode(newNode("n1", memory(4)))

		if claim = f.mustPlace(web); claim.NodeID() != tc.want {
			t.Errorf("with n0 %s, the create went to %s, want %s", what, claim.NodeID(), tc.want)
		}
		f.ledger.Release(claim)
		if got := f.mustPlace(web).NodeID(); got != "n1" {
			t.Errorf("with n0 %s, the create after that went to %s, want n1", what, got)
		}
	}
}

func TestRestoringARemovedNodeLeavesItsSuccessorWithheld(t *testing.T) {
	f := newFixture(t, 1)
	restore := f.ledger.Withhold("n0")
	f.ledger.RemoveNode("n0")
	f.ledger.SetNode(newNode("n0", memory(1)))
	f.ledger.Withhold("n0")
	restore()
	f.mustRefuse(f.order(node.Container{Name: "web"}), ledger.IsRefusal)
}

// With creates of one size, the queue must behave as a list: only the first may be placed, and it is called
// whenever there is room.
func TestEqualCreatesArePlacedInTheOrderOfTheirTickets(t *testing.T) {
	const room = 3
	for seed := range uint64(20) {
		f, random := newFixture(t, 1, 2), rand.New(rand.NewPCG(seed, 0))
		var claims []*ledger.Claim
		var waiting []ledger.Order
		// try places the create at an index of the list, or a new one if the index is past its end.
		try := func(i int, order ledger.Order) {
			claim, err := f.try(order)
			if (err == nil) != (i == 0 && len(claims) < room) {
				t.Fatalf("seed %d: create %d of %d, with %d placed: %v", seed, i, len(waiting), len(claims), err)
			}
			full := i == maxWaiting
			if err == nil {
				claims, waiting = append(claims, claim), waiting[min(1, len(waiting)):]
			} else if err := f.enqueue(order); errors.Is(err, queue.ErrFull) != full {
				t.Fatalf("seed %d: with %d waiting: %v", seed, len(waiting), err)
			} else if i == len(waiting) && !full {
				waiting = append(waiting, order)
			}
		}
		for step := range 300 {
			switch i := random.IntN(maxWaiting + 1); {
			case random.IntN(3) == 0 && i < len(claims):
				f.ledger.Release(claims[i])
				claims = slices.Delete(claims, i, i+1)
			case i >= len(waiting):
				order := f.order(node.Container{Name: strconv.Itoa(step), Resources: memory(1)})
				order.Ticket = f.ledger.Issue(time.Hour)
				try(len(waiting), order)
			case random.IntN(4) == 0:
				f.ledger.Dequeue(waiting[i].Ticket)
				waiting = slices.Delete(waiting, i, i+1)
			default:
				try(i, waiting[i])
			}
			same := func(t queue.Ticket, o ledger.Order) bool { return t.Request.Name == o.Name }
			if !slices.EqualFunc(f.ledger.Waiting(), waiting, same) {
				t.Fatalf("seed %d, step %d: the queue differs from the list", seed, step)
			}
			if len(waiting) > 0 && len(claims) < room && len(waiting[0].Ticket.Called()) == 0 {
				t.Fatalf("seed %d, step %d: there is room, and the first in the queue is not called", seed, step)
			}
		}
	}
}

// The ledger's lock is on the path of every create, so nothing that it calls may wait for a disk or a network.
func TestImportsNothingThatDoesIO(t *testing.T) {
	const own = "github.com/shoal-cluster/shoal/"
	allowed := []string{
		"cmp", "context", "errors", "maps", "slices", "strconv", "strings", "sync", "time",
		"github.com/containerd/errdefs", "github.com/hashicorp/golang-lru/v2",
		own + "internal/placement/queue", own + "internal/wire/fault", own + "internal/wire/human",
		own + "internal/wire/label", own + "scheduler/node",
		// Their only I/O is in Advice.Consult, which the ledger leaves to its caller.
		own + "scheduler", own + "scheduler/extender",
	}
	pkg, err := build.ImportDir(".", 0)
	if err != nil {
		t.Fatal(err)
	}
	for _, path := range pkg.Imports {
		if !slices.Contains(allowed, path) {
			t.Errorf("the ledger imports %s: if that does no I/O, add it to this test", path)
		}
	}
}
