package leadership

import (
	"context"
	"errors"
	"testing"
	"time"

	logtest "github.com/sirupsen/logrus/hooks/test"

	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/store/raftlog"
)

// alone returns the leadership of a sole manager, which is elected at once.
func alone(t *testing.T) *Leadership {
	log, _ := logtest.NewNullLogger()
	shared, err := store.Open(t.Context(), t.TempDir(), "m1", log)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = shared.Close() })
	return New(shared, nil)
}

func TestAnElectedManagerActsOnlyFromCatchingUpToTheEndOfItsTerm(t *testing.T) {
	l := alone(t)
	expect := func(when string, acts bool) {
		t.Helper()
		if err := l.Verify(t.Context()); (l.Term() != nil) != acts || errors.Is(err, raftlog.ErrNotPrimary) == acts {
			t.Errorf("%s: the term is %v and Verify gives %v", when, l.Term(), err)
		}
	}
	expectNotReady := func(when string) {
		t.Helper()
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		if l.AwaitReady(ctx) == nil {
			t.Errorf("it is ready %s", when)
		}
	}
	expectNotReady("before it has read the engines")
	l.MarkStarted()
	expectNotReady("before it has caught up")
	expect("before catching up", false)
	if err := l.ConfirmAbsence(t.Context()); err != nil {
		t.Errorf("a sole manager cannot confirm an absence: %v", err)
	}

	l.MarkCaughtUp(l.store.Raft.Term())
	expect("after catching up", true)
	if err := l.AwaitReady(t.Context()); err != nil {
		t.Error(err)
	}
	if err := l.store.Close(); err != nil {
		t.Fatal(err)
	}
	expect("after the term", false)
}

func TestLeadEndsWithItsContextThoughTheTermGoesOn(t *testing.T) {
	l, terms := alone(t), 0
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	l.Lead(ctx, func(_, term context.Context) {
		if terms++; terms > 1 || term != l.store.Raft.Term() {
			t.Fatalf("call %d is for term %v", terms, term)
		}
		cancel()
	})
}

func TestASoleManagerIsThePrimary(t *testing.T) {
	l := alone(t)
	if id, self := l.AwaitPrimary(t.Context(), time.Minute); id != "m1" || !self || !l.HasPrimary() {
		t.Errorf("the primary is %q, self %v", id, self)
	}
	if err := errors.Join(l.CheckJoined(), l.AwaitDeposed(t.Context(), "m2")); err != nil {
		t.Error(err)
	}
	if got := l.Managers(); len(got) != 1 || !got[0].Self || got[0].Role() != "primary" {
		t.Errorf("the managers are %+v", got)
	}
}
