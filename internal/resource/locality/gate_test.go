package locality

import (
	"context"
	"errors"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// visitor is a request that may still be waiting at a gate.
type visitor struct {
	hold   *Hold
	err    error
	done   chan struct{}
	giveUp context.CancelFunc
}

// arrive returns once the visitor is inside, or waits. Subjects are separated by spaces.
func arrive(t *testing.T, g *Gate, use, take string) *visitor {
	ctx, cancel := context.WithCancel(t.Context())
	v := &visitor{done: make(chan struct{}), giveUp: cancel}
	go func() {
		defer close(v.done)
		v.hold, v.err = g.Enter(ctx, strings.Fields(use), strings.Fields(take))
	}()
	synctest.Wait()
	return v
}

func (v *visitor) isInside() bool {
	synctest.Wait()
	select {
	case <-v.done:
		return v.err == nil
	default:
		return false
	}
}

func TestOnlyUsersShareASubject(t *testing.T) {
	for _, tc := range []struct {
		name          string
		first, second [2]string // what each uses, and takes
		waits         bool
	}{
		{"two users", [2]string{"a", ""}, [2]string{"a", ""}, false},
		{"other subjects", [2]string{"a", "b"}, [2]string{"a", "c"}, false},
		{"no subjects", [2]string{"", "a"}, [2]string{"", ""}, false},
		{"a taker after a user", [2]string{"a a", ""}, [2]string{"", "a"}, true},
		{"a user after a taker", [2]string{"", "a a"}, [2]string{"b a", ""}, true},
		{"two takers that are users too", [2]string{"a", "a"}, [2]string{"a", "a"}, true},
	} {
		synctest.Test(t, func(t *testing.T) {
			var g Gate
			first, second := arrive(t, &g, tc.first[0], tc.first[1]), arrive(t, &g, tc.second[0], tc.second[1])
			if !first.isInside() || second.isInside() == tc.waits {
				t.Fatalf("%s: inside are the first: %t, the second: %t", tc.name, first.isInside(), second.isInside())
			}
			first.hold.Release()
			first.hold.Release()
			if !second.isInside() {
				t.Fatalf("%s: the second still waits", tc.name)
			}
			if second.hold.Release(); len(g.users)+len(g.taken) > 0 {
				t.Errorf("%s: the gate still has %v and %v", tc.name, g.users, g.taken)
			}
		})
	}
}

func TestTakerKeepsLaterUsersOutUntilItGivesUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var g Gate
		arrive(t, &g, "a", "")
		taker, late := arrive(t, &g, "", "a"), arrive(t, &g, "a", "")
		if late.isInside() {
			t.Error("a stream of users could keep the taker out for ever")
		}
		taker.giveUp()
		if !late.isInside() || !errors.Is(taker.err, context.Canceled) {
			t.Errorf("the user is inside: %t, and the taker got %v", late.isInside(), taker.err)
		}
	})
}

func TestHoldCovers(t *testing.T) {
	held, err := new(Gate).Enter(t.Context(), []string{"used"}, []string{"taken"})
	if err != nil {
		t.Fatal(err)
	}
	for _, tc := range []struct {
		hold      *Hold
		use, take string
		want      bool
	}{
		{nil, "", "", true},
		{nil, "used", "", false},
		{held, "used taken", "taken", true},
		{held, "", "used", false},
		{held, "other", "", false},
	} {
		if got := tc.hold.Covers(strings.Fields(tc.use), strings.Fields(tc.take)); got != tc.want {
			t.Errorf("to use %q and take %q: got %t", tc.use, tc.take, got)
		}
	}
}

// A deadlock would have synctest fail the test.
func TestRandomRequestsAllGetThroughAndTakersAreAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var g Gate
		// A hold that is wrongly let in finds the lock of its subject held.
		locks := map[string]*sync.RWMutex{"a": {}, "b": {}, "c": {}, "d": {}}
		visit := func(random *rand.Rand) {
			var subjects [4][]string // to use, to take, and two lots to leave alone
			for _, subject := range []string{"a", "b", "c", "d"} {
				lot := random.IntN(len(subjects))
				subjects[lot] = append(subjects[lot], subject)
			}
			hold, err := g.Enter(t.Context(), subjects[0], subjects[1])
			if err != nil {
				t.Error(err)
			}
			defer hold.Release()
			for _, subject := range subjects[0] {
				if !locks[subject].TryRLock() {
					t.Errorf("%s is used while it is taken", subject)
					return
				}
				defer locks[subject].RUnlock()
			}
			for _, subject := range subjects[1] {
				if !locks[subject].TryLock() {
					t.Errorf("%s is taken while it is held", subject)
					return
				}
				defer locks[subject].Unlock()
			}
			time.Sleep(time.Duration(random.IntN(10)))
		}
		var requests sync.WaitGroup
		for seed := range uint64(16) {
			requests.Go(func() {
				random := rand.New(rand.NewPCG(seed, 0))
				for range 100 {
					visit(random)
				}
			})
		}
		requests.Wait()
	})
}

func TestATakerYieldsToOthersWhileAUserStays(t *testing.T) {
	for _, stay := range []time.Duration{yieldingWait / 2, yieldingWait} {
		synctest.Test(t, func(t *testing.T) {
			var g Gate
			slow, taker, other := arrive(t, &g, "a", ""), arrive(t, &g, "", "a b"), arrive(t, &g, "b", "")
			time.Sleep(barringWait)
			if !other.isInside() || taker.isInside() {
				t.Fatal("the taker has not let the other request pass")
			}
			other.hold.Release()
			time.Sleep(stay)
			synctest.Wait()
			slow.hold.Release()
			if <-taker.done; (taker.err == nil) != (stay < yieldingWait) {
				t.Errorf("error = %v after %s", taker.err, stay)
			} else if taker.err != nil && !strings.HasPrefix(taker.err.Error(), "a cannot move") {
				t.Errorf("error = %v, want it to name the subject", taker.err)
			}
		})
	}
}
