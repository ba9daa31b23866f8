package raftlog

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"go.uber.org/goleak"

	"github.com/shoal-cluster/shoal/internal/testkit/await"
)

func TestReplicaCatchesUpAfterLostAnswers(t *testing.T) {
	replica, primary := newcomer(t), founder(t)
	primary.admit(replica)

	network := primary.network
	for outage := range 10 {
		network.losing.Store(true)
		for lost := network.lost.Load(); network.lost.Load() < lost+2; {
			must(t, primary.write("busy"))
		}
		network.losing.Store(false)
		word := fmt.Sprint("outage-", outage)
		must(t, primary.write(word))
		replica.awaitWord(word)
	}
}

func TestRemovedManagerThatIsDownIsLeftAlone(t *testing.T) {
	primary := founder(t)
	before := goleak.IgnoreCurrent()
	const down = "no address"
	must(t, primary.Advance(t.Context(), down, 0, false))
	await.Equal(t, "whether it is silent", true, func() bool {
		return slices.Contains(primary.Members(), Member{ID: down, Silent: true})
	})
	must(t, primary.RemoveMember(t.Context(), down))
	await.NoError(t, func() error { return goleak.Find(before) })
}

func TestFollowerEncodesNothing(t *testing.T) {
	_, follower := twoVoters(t)
	err := follower.Append(t.Context(), func() ([]byte, error) { return nil, errors.New("judged by a stale state") })
	if !errors.Is(err, ErrNotPrimary) {
		t.Errorf("the error is %v", err)
	}
}
