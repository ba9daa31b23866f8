package raftlog

import (
	"errors"
	"slices"
	"testing"

	"github.com/shoal-cluster/shoal/internal/testkit/await"
)

func TestRestartWithoutAQuorumForgetsNothing(t *testing.T) {
	first, second := twoVoters(t)
	must(t, errors.Join(first.write("old"), first.takeSnapshot(), first.write("new"), first.write("newest")))
	must(t, errors.Join(second.Close(), first.Close()))

	first = first.restart()
	check := func() {
		t.Helper()
		if words := first.words(); len(words) < 3 || !slices.Equal(words[:3], []string{"old", "new", "newest"}) {
			t.Fatalf("it has %q", words)
		}
	}
	check()
	second = second.restart()
	await.Equal(t, "whether it has a later write", true, func() bool {
		check()
		_, _ = first.write("later"), second.write("later") // either may win
		return first.has("later")
	})
}

func TestWriteThatWasNeverCommittedGoesOnceThereIsAPrimary(t *testing.T) {
	first, second, third := threeVoters(t)
	must(t, errors.Join(second.Close(), third.Close()))
	wantError(t, first.write("uncommitted"), "may or may not")
	must(t, first.Close())

	second, third = second.restart(), third.restart()
	await.Equal(t, "whether there is a primary", true, func() bool { return second.Term() != nil || third.Term() != nil })
	first = first.restart()
	await.Equal(t, "whether it has the write", false, func() bool { return first.has("uncommitted") })
}
