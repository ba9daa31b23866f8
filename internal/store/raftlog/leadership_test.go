package raftlog

import (
	"errors"
	"testing"
	"time"

	"github.com/shoal-cluster/shoal/internal/testkit/await"
)

func TestVerifyIsNotPassedByAManagerWithoutAVote(t *testing.T) {
	learner := newcomer(t)
	primary, voter := twoVoters(t)
	primary.admit(learner)
	await.Equal(t, "whether the learner answers", true, func() bool { return !learner.CurrentAsOf().IsZero() })
	term, before := primary.Term(), primary.replica.raft.LastIndex()
	must(t, primary.Verify(t.Context(), term))
	if after := primary.replica.raft.LastIndex(); after != before {
		t.Errorf("the log has grown from %d to %d", before, after)
	}

	must(t, voter.Close())
	if err := primary.Verify(t.Context(), term); !errors.Is(err, ErrNotPrimary) {
		t.Errorf("without a quorum, the error is %v", err)
	}
}

func TestOnlyHeartbeatsOfTheTermConfirmItAndOnlyAsOfTheirSending(t *testing.T) {
	primary, voter := twoVoters(t)
	number := primary.term.Load().number
	must(t, primary.Verify(t.Context(), primary.Term()))
	must(t, voter.Close())

	r, asked := primary.replica, time.Now()
	r.contacts.record(voter.replica.id, heartbeat{sent: asked.Add(-time.Nanosecond), answered: true, term: number})
	r.contacts.record(voter.replica.id, heartbeat{sent: asked.Add(time.Nanosecond), answered: true})
	if at := r.confirmedAt(number); at.IsZero() || at.After(asked) || !r.confirmedAt(number+1).IsZero() {
		t.Errorf("at %v the term is confirmed as of %v, and the next as of %v", asked, at, r.confirmedAt(number+1))
	}
}

func TestManagerThatLostItsStoreLosesItsVoteUntilItHasCaughtUp(t *testing.T) {
	primary, _, third := threeVoters(t)
	must(t, primary.write("ada"))
	must(t, third.Close())

	wiped := startAt(t, third.ID(), t.TempDir(), true)
	r := primary.replica
	if answering := r.contacts.answering(t.Context(), r.votersBut(r.id), 2); len(answering) != 1 {
		t.Errorf("before it is admitted, these answer: %v", answering)
	}
	if err := wiped.replica.disk.SetUint64([]byte(voteTermKey), 9); !errors.Is(err, errNewcomer) {
		t.Errorf("a vote before it has caught up has the error %v", err)
	}

	primary.admit(wiped)
	if voters := r.votersBut(r.id); len(voters) != 1 {
		t.Errorf("once it is admitted, the other voters are %v", voters)
	}
	primary.giveVote(wiped)
	wiped.awaitWord("ada")
}

func TestReplicaWithAFullDiskIsNotCurrent(t *testing.T) {
	first, second, third := threeVoters(t)
	fillPrimarysDisk(t, first, second, third)

	written := time.Now()
	await.Equal(t, "its having heard from the primary for a while", true, func() bool {
		_, heard := first.Primary()
		return heard.Sub(written) > time.Second
	})
	if asOf := first.CurrentAsOf(); asOf.After(written) {
		t.Errorf("it lacks a write of %v, and is current as of %v", written, asOf)
	}
	first.disk.full.Store(false)
	await.Equal(t, "its being current again", true, func() bool { return first.CurrentAsOf().After(written) })
}

func TestPrimaryStepsDownOnlyToAQuorumThatIsFit(t *testing.T) {
	primary, _, third := threeVoters(t)
	wantError(t, primary.StepDownToQuorum(t.Context(), func(id string) bool { return id != third.ID() }), "too few")
	must(t, primary.StepDownToQuorum(t.Context(), func(string) bool { return true }))
}
