package queue

import (
	"errors"
	"testing"
)

func TestFirstComeFirstServed(t *testing.T) {
	for _, need := range []string{"mem=8", "cpus=8", "gpus=4", "gpus=all", "device=2", "port=80"} {
		t.Run(need, func(t *testing.T) {
			w := newWorld(t, 1)
			w.run("holder " + need)
			w.submit("a " + need)
			w.submit("b " + need)
			w.submit("c " + need)
			w.calls("")
			for _, left := range []string{"b c", "c", ""} {
				w.end(w.running[0])
				w.waits(left)
			}
		})
	}
}

func TestNewcomerDoesNotTakeTheRoomOfOneThatIsCalled(t *testing.T) {
	w := newWorld(t, 1)
	holder := w.run("holder mem=8")
	w.submit("a mem=8")
	w.end(holder)
	w.submit("b mem=1")
	w.refuses("plain mem=1")
	w.waits("b")
}

func TestPassingTakesOnlySpareRoom(t *testing.T) {
	w := newWorld(t, 1)
	w.run("holder port=80")
	w.submit("a port=80 mem=5")
	w.submit("extra mem=2")
	w.submit("other-resource cpus=8")
	w.submit("needed mem=2")
	w.waits("a needed")
}

func TestWaiterForAnotherNodeIsNotHeldUp(t *testing.T) {
	w := newWorld(t, 2)
	w.run("x mem=8 on=n1")
	y := w.run("y mem=8 on=n2")
	w.submit("a mem=8 on=n1")
	w.submit("b mem=8")
	w.end(y)
	w.waits("a")
}

func TestLargeIsNotStarved(t *testing.T) {
	for _, resource := range []string{"mem", "cpus", "gpus"} {
		t.Run(resource, func(t *testing.T) {
			w := newWorld(t, 1)
			small := " " + resource + "=1"
			for w.place(w.parse("old" + small)) {
				w.calls("")
			}
			large := w.submit("large " + resource + "=4")
			for range 4 {
				w.end(w.running[0])
				w.submit("small" + small)
				w.refuses("plain" + small)
				w.drain()
			}
			if large.on == nil {
				t.Error("four have ended, and the large one still waits")
			}
		})
	}
}

func TestLargeIsNotStarvedBehindOneThatWaitsForSomethingElse(t *testing.T) {
	w := newWorld(t, 1)
	w.run("server port=80")
	old := w.run("old mem=4")
	w.submit("stuck port=80 mem=1")
	w.submit("large mem=7")
	w.submit("small mem=2")
	w.waits("stuck large small")
	w.end(old)
	w.waits("stuck small")
}

func TestLineForGPUsHoldsMemoryOnlyForItsHead(t *testing.T) {
	w := newWorld(t, 1)
	w.run("holder gpus=all")
	w.submit("a gpus=1 mem=4")
	w.submit("b gpus=1 mem=4")
	w.submit("no-gpu mem=4")
	w.waits("a b")
}

func TestWaiterForOneDeviceLeavesTheOthers(t *testing.T) {
	w := newWorld(t, 1)
	w.run("holder device=0 device=1")
	w.submit("a device=0")
	w.submit("b gpus=1")
	w.run("plain device=3")
	w.waits("a")
}

func TestNamedDevicesAreKeptForTheirWaiter(t *testing.T) {
	w := newWorld(t, 1)
	holder := w.run("holder device=1")
	w.submit("a device=0 device=1")
	w.refuses("plain device=0")
	w.submit("b gpus=1") // it would be given the first that is free
	w.waits("a b")
	w.end(holder)
	w.waits("")
}

func TestPlainCreatesAreKeptOnlyFromTheNearestNode(t *testing.T) {
	w := newWorld(t, 3)
	w.run("x mem=5 on=n1")
	w.run("y mem=2 on=n2")
	z := w.run("z mem=4 on=n3")
	w.run("z2 mem=1 on=n3")
	w.submit("large mem=8")
	w.refuses("plain mem=1 on=n2")
	w.run("plain cpus=1 on=n2")
	w.run("plain mem=1 on=n1")

	w.end(z) // now n3 is nearer
	w.refuses("plain mem=1 on=n3")
	w.run("plain mem=1 on=n2")
}

func TestNearestNodeMustBeUsable(t *testing.T) {
	w := newWorld(t, 3)
	w.nodes[2].Capacity.Memory = 7 // it is empty, and will never do
	w.run("x mem=2 on=n1")
	w.run("y mem=3 on=n2")
	w.submit("large mem=8")
	w.run("plain mem=1 on=n3")
	w.refuses("plain mem=1 on=n1")

	w.nodes[0].Health = 0
	w.Changed(w.nodes[0])
	w.Changed(w.nodes[1])
	w.refuses("plain mem=1 on=n2")
}

func TestBound(t *testing.T) {
	w := newWorld(t, 1)
	w.Limit = 2
	w.run("holder mem=8")
	a, b, c := w.submit("a mem=1"), w.submit("b mem=1"), w.patient("c mem=1")
	if err := w.join(c); !errors.Is(err, ErrFull) {
		t.Fatalf("the third got %v, want %v", err, ErrFull)
	}
	w.try(b) // one that is in line needs no second place
	w.waits("a b")
	w.leave(a)
	w.try(c)
	w.waits("b c")
}

func TestPlaceIsKeptAcrossRetries(t *testing.T) {
	w := newWorld(t, 1)
	w.Limit = 2
	holder := w.run("holder mem=8")
	a := w.submit("a mem=8")
	w.submit("b mem=8")
	w.try(a)
	w.waits("a b")

	// Its engine fails the create, and by then the queue is full again and the room gone.
	w.end(holder)
	w.waits("b")
	w.submit("c mem=8")
	w.nodes[0].Health = 0
	w.end(a)
	w.try(a)
	w.waits("a b c")

	w.nodes[0].Health = 100
	w.Changed(w.nodes[0])
	w.waits("b c")
}

func TestDeclinedNodeIsLeftToOthersUntilItChanges(t *testing.T) {
	w := newWorld(t, 2)
	w.run("x mem=8 on=n2")
	if err := w.join(w.patient("a mem=6"), "n1"); err != nil {
		t.Fatal(err)
	}
	w.calls("")
	w.end(w.run("plain mem=8"))
	w.calls("a")

	if err := w.join(w.waiting[w.Tickets()[0]], "n1"); err != nil {
		t.Fatal(err)
	}
	w.Changed(w.nodes[1])
	w.calls("")
	w.submit("b mem=8")
	w.waits("a")
}

func TestRoomMadeBetweenTheTryAndTheJoinIsNoticed(t *testing.T) {
	w := newWorld(t, 1)
	holder := w.run("holder mem=8")
	a := w.patient("a mem=8")
	if w.place(a) {
		t.Fatal("placed on a full node")
	}
	w.end(holder)
	if err := w.join(a); err != nil {
		t.Fatal(err)
	}
	w.calls("a")
}

func TestCallIsHandedOn(t *testing.T) {
	w := newWorld(t, 1)
	holder := w.run("holder mem=8")
	a, b := w.submit("a mem=4"), w.submit("b mem=4")
	w.submit("c mem=4")
	w.submit("d mem=4")
	w.end(holder)
	w.calls("a")
	w.leave(a) // without answering
	w.calls("b")
	w.answer(b)
	w.calls("c")
	w.waits("d")
}

func TestLeavingFreesWhatWasKept(t *testing.T) {
	w := newWorld(t, 1)
	w.run("holder mem=4")
	large := w.submit("large mem=8")
	w.submit("small mem=1")
	w.waits("large small")
	w.leave(large)
	w.waits("")
	w.run("plain mem=1")
}
