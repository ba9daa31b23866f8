package fence

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/fstest"
	"testing/synctest"
	"time"

	"github.com/sirupsen/logrus"
)

func TestMain(m *testing.M) {
	runtime.GOMAXPROCS(1) // with more, the race detector can crash in a bubble's timers
	os.Exit(m.Run())
}

const (
	nodeID = "n1"
	box    = "c1c1c1c1c1c1c1c1c1c1c1c1c1c1c1c1c1c1c1c1c1c1c1c1c1c1c1c1c1c1c1c1"
)

var errCut = errors.New("cut off")

// A world is one fenced container with its engine, its agent, and the way to the primary.
type world struct {
	t    *testing.T
	file string

	mu                              sync.Mutex
	running, refusing, cut, deposed bool
	hanging, agentGone, unguarded   bool
	guard                           *Guard
	stopAgent                       func()
}

// inWorld runs a test in a bubble, where the container runs on a fresh lease.
func inWorld(t *testing.T, test func(w *world, leases *Leases)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		w := &world{t: t, file: filepath.Join(t.TempDir(), "fenced")}
		w.startAgent()
		leases := NewLeases(w)
		w.renew(leases)
		w.set(&w.running, true)
		test(w, leases)
	})
}

func (w *world) startAgent() {
	log := logrus.New()
	log.SetOutput(io.Discard)
	guard := NewGuard(w, w.file, log)
	guard.proc, guard.hostStops = fstest.MapFS{}, func() bool { return false }
	ctx, cancel := context.WithCancel(w.t.Context())
	var agent sync.WaitGroup
	agent.Go(func() { guard.Run(ctx) })
	w.guard, w.stopAgent = guard, func() { cancel(); agent.Wait() }
	w.t.Cleanup(w.stopAgent)
	synctest.Wait()
}

func (w *world) set(field *bool, value bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	*field = value
}

func (w *world) get(field *bool) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return *field
}

// RoundTrip is the engine.
func (w *world) RoundTrip(r *http.Request) (*http.Response, error) {
	if w.get(&w.hanging) {
		<-r.Context().Done()
		return nil, r.Context().Err()
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	answer := httptest.NewRecorder()
	switch list := strings.HasSuffix(r.URL.Path, "/json"); {
	case w.refusing:
		return nil, errCut
	case r.URL.Path == "/_ping":
	case list && w.running:
		_, _ = answer.WriteString(`[{"Id":"` + box + `"}]`)
	case list:
		_, _ = answer.WriteString(`[]`)
	case w.running:
		w.running = false
		answer.WriteHeader(http.StatusNoContent)
	default:
		answer.WriteHeader(http.StatusConflict)
	}
	return answer.Result(), nil
}

func (w *world) Verify(context.Context) error {
	if w.deposed {
		return errors.New("not the primary")
	}
	return nil
}

func (w *world) Fenced(string) []string { return []string{box} }

func (w *world) Send(_ context.Context, _ string, grant Grant) (Receipt, error) {
	if w.cut || w.agentGone {
		return Receipt{}, errCut
	}
	time.Sleep(time.Millisecond)
	return w.guard.Accept(grant), nil
}

func (w *world) HostAnswers(string) bool { return !w.cut }

func (w *world) RecordUnguarded(_ string, ids []string) error {
	w.unguarded = slices.Contains(ids, box)
	return nil
}

func (w *world) renew(leases *Leases) {
	w.t.Helper()
	if err := leases.Renew(w.t.Context(), nodeID); err != nil {
		w.t.Fatal(err)
	}
}

// keepRenewing does what a primary does, for a while.
func (w *world) keepRenewing(leases *Leases, d time.Duration) {
	for range d / time.Second {
		time.Sleep(time.Second)
		_ = leases.Renew(w.t.Context(), nodeID) // as a primary does
	}
}

func (w *world) expect(what string, got, want bool) {
	w.t.Helper()
	if got != want {
		w.t.Errorf("%s: %t, want %t", what, got, want)
	}
}

func (w *world) expectRunning(when string, want bool) {
	w.t.Helper()
	synctest.Wait()
	w.mu.Lock()
	defer w.mu.Unlock()
	w.expect("running "+when, w.running, want)
}

func TestContainerStopsBeforeItMayBeReplaced(t *testing.T) {
	inWorld(t, func(w *world, leases *Leases) {
		w.keepRenewing(leases, time.Hour)
		w.expectRunning("while renewed", true)
		w.cut = true
		w.keepRenewing(leases, Lease-2*time.Second)
		w.expectRunning("within the lease", true)
		w.keepRenewing(leases, 2*time.Second)
		w.expectRunning("after the lease", false)
		w.expect("expired with no margin", leases.Expired(nodeID), false)
		w.keepRenewing(leases, margin+time.Second)
		w.expect("expired", leases.Expired(nodeID), true)
	})
}

func TestLateGrantGivesNoMoreTime(t *testing.T) {
	inWorld(t, func(w *world, _ *Leases) {
		early := w.guard.Accept(Grant{}).Now
		time.Sleep(5 * time.Second)
		late := w.guard.Accept(Grant{}).Now
		time.Sleep(4 * time.Second)
		w.guard.Accept(Grant{From: late, Containers: []string{box}})
		w.guard.Accept(Grant{From: early, Containers: []string{box}})
		time.Sleep(Lease - 5*time.Second)
		w.expectRunning("after grants out of order", true)
		time.Sleep(time.Second + guardInterval)
		w.expectRunning("a lease after the last reading", false)
	})
}

func TestDeposedPrimaryGrantsNothing(t *testing.T) {
	inWorld(t, func(w *world, leases *Leases) {
		w.deposed = true
		w.keepRenewing(leases, Lease+time.Second)
		w.expectRunning("on its word", false)
	})
}

func TestRestartedAgent(t *testing.T) {
	inWorld(t, func(w *world, leases *Leases) {
		w.keepRenewing(leases, time.Hour)
		w.stopAgent()
		w.startAgent()
		w.keepRenewing(leases, time.Minute)
		w.expectRunning("with a primary", true)

		stale := w.guard.Accept(Grant{}).Now
		w.stopAgent()
		w.set(&w.refusing, true) // its engine is not up yet
		w.startAgent()
		w.set(&w.refusing, false)
		w.guard.Accept(Grant{From: stale, Containers: []string{box}})
		time.Sleep(Lease - time.Second)
		w.expectRunning("on the lease that it inherits", true)
		time.Sleep(2 * time.Second)
		w.expectRunning("on a grant to its earlier run", false)
	})
}

func TestNewTerm(t *testing.T) {
	inWorld(t, func(w *world, _ *Leases) {
		time.Sleep(Lease / 2)
		second := NewLeases(w)
		w.keepRenewing(second, time.Minute)
		w.expectRunning("across an election", true)

		w.cut = true
		third := NewLeases(w)
		w.keepRenewing(third, Lease)
		w.expect("expired while the last term's grant may hold", third.Expired(nodeID), false)
		w.keepRenewing(third, margin+time.Second)
		w.expect("expired", third.Expired(nodeID), true)
		w.expectRunning("once expired", false)
	})
}

func TestRevokedLeaseIsNotRenewed(t *testing.T) {
	inWorld(t, func(w *world, leases *Leases) {
		_, revoked := leases.Revoke(nodeID, box)
		w.expect("revoked while it holds", revoked, false)
		time.Sleep(Lease + margin + time.Second)
		restore, revoked := leases.Revoke(nodeID, box)
		if !revoked {
			w.t.Fatal("an expired lease cannot be revoked")
		}

		w.renew(leases)
		w.set(&w.running, true) // a start that was on its way
		w.keepRenewing(leases, time.Second)
		w.expectRunning("while revoked", false)

		restore()
		w.renew(leases)
		w.set(&w.running, true)
		w.keepRenewing(leases, time.Minute)
		w.expectRunning("once restored", true)
	})
}

func TestPrimaryLearnsWhatToResume(t *testing.T) {
	inWorld(t, func(w *world, _ *Leases) {
		time.Sleep(time.Hour)
		leases := NewLeases(w)
		w.renew(leases)
		w.expect("stopped by the fence", leases.Stopped(nodeID, box), true)
		leases.Acknowledge(nodeID, box)
		w.expect("stopped, once acknowledged", leases.Stopped(nodeID, box), false)
		w.renew(leases)
		w.expect("reported, once acknowledged", slices.Contains(w.guard.Accept(Grant{}).Stopped, box), false)

		// An end of its own is not the fence's, even if the lease runs out afterwards.
		time.Sleep(2 * Lease)
		w.renew(leases)
		w.expect("stopped by the fence again", leases.Stopped(nodeID, box), false)
	})
}

func TestFailedKillIsTriedAgain(t *testing.T) {
	inWorld(t, func(w *world, _ *Leases) {
		w.set(&w.refusing, true)
		time.Sleep(2 * watchAfterExpiry)
		w.set(&w.refusing, false)
		time.Sleep(2 * guardInterval)
		w.expectRunning("once its engine answers", false)
	})
}

func TestRestartedAgentReportsOnlyItsKills(t *testing.T) {
	for name, tc := range map[string]struct {
		before  func(*world)
		stopped bool
	}{
		"killed":       {func(*world) {}, true},
		"ended itself": {func(w *world) { w.set(&w.running, false) }, false},
		"kill failed":  {func(w *world) { w.set(&w.refusing, true) }, false},
	} {
		inWorld(t, func(w *world, _ *Leases) {
			tc.before(w)
			time.Sleep(2 * Lease)
			w.stopAgent()
			w.set(&w.refusing, false)
			w.startAgent()
			w.expect(name+": reported", slices.Contains(w.guard.Accept(Grant{}).Stopped, box), tc.stopped)

			w.guard.Accept(Grant{Acknowledged: []string{box}})
			w.stopAgent()
			w.startAgent()
			w.expect(name+": reported, once acknowledged", slices.Contains(w.guard.Accept(Grant{}).Stopped, box), false)
		})
	}
}

func TestKillNeedsNoDisk(t *testing.T) {
	inWorld(t, func(w *world, _ *Leases) {
		w.stopAgent()
		w.file = filepath.Join(w.file, "absent", "fenced")
		w.startAgent()
		time.Sleep(Lease + time.Second)
		w.expectRunning("after the lease", false)
	})
}
