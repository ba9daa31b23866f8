package store

import (
	"errors"
	"net"
	"testing"
	"time"

	logtest "github.com/sirupsen/logrus/hooks/test"

	"github.com/shoal-cluster/shoal/internal/testkit/await"
)

func TestVerifyIsNotPassedByAManagerWithoutAVote(t *testing.T) {
	voter, _ := openOnLoopback(t, true)
	learner, _ := openOnLoopback(t, true)
	primary, _ := openOnLoopback(t, false)
	enlist(t, primary, voter)
	admit(t, primary, learner)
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
	voter, _ := openOnLoopback(t, true)
	primary, _ := openOnLoopback(t, false)
	enlist(t, primary, voter)
	_, number := primary.leadership.current()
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
	second, _ := openOnLoopback(t, true)
	third, _ := openOnLoopback(t, true)
	primary, _ := openOnLoopback(t, false)
	enlist(t, primary, second)
	enlist(t, primary, third)
	must(t, primary.PutBuilder(t.Context(), "ada", "a"))
	must(t, third.Close())

	listener, err := net.Listen("tcp", third.ID())
	must(t, err)
	log, _ := logtest.NewNullLogger()
	wiped, err := OpenShared(t.Context(), t.TempDir(), third.ID(), Peering{Network: &lossyNetwork{Listener: listener}, Join: true}, log)
	must(t, err)
	defer wiped.Close()
	if answering := primary.replica.contacts.answering(t.Context(), primary.replica.votersBut(primary.replica.id), 2); len(answering) != 1 {
		t.Errorf("before it is admitted, these answer: %v", answering)
	}
	if err := wiped.replica.disk.SetUint64([]byte(voteTermKey), 9); !errors.Is(err, errNewcomer) {
		t.Errorf("a vote before it has caught up has the error %v", err)
	}

	admit(t, primary, wiped)
	if voters := primary.replica.votersBut(primary.replica.id); len(voters) != 1 {
		t.Errorf("once it is admitted, the other voters are %v", voters)
	}
	enlist(t, primary, wiped)
	await.Equal(t, "its builder", "a", func() string { return wiped.Builder("ada") })
}

func TestReplicaWithAFullDiskIsNotCurrent(t *testing.T) {
	second, _ := openOnLoopback(t, true)
	third, _ := openOnLoopback(t, true)
	disk, start := onFillableDisk(t)
	first, err := start()
	must(t, err)
	enlist(t, first, second)
	enlist(t, first, third)
	disk.full.Store(true)
	await.NoError(t, func() error {
		_ = first.PutBuilder(t.Context(), "refused", "a") // which makes it give way
		if second.PutBuilder(t.Context(), "ada", "a") == nil {
			return nil
		}
		return third.PutBuilder(t.Context(), "ada", "a")
	})

	written := time.Now()
	await.Equal(t, "its having heard from the primary for a while", true, func() bool {
		_, heard := first.Primary()
		return heard.Sub(written) > time.Second
	})
	if asOf := first.CurrentAsOf(); asOf.After(written) {
		t.Errorf("it lacks a write of %v, and is current as of %v", written, asOf)
	}
	disk.full.Store(false)
	await.Equal(t, "its being current again", true, func() bool { return first.CurrentAsOf().After(written) })
}

func TestPrimaryGivesWayOnlyToAQuorumThatCanWrite(t *testing.T) {
	second, _ := openOnLoopback(t, true)
	third, _ := openOnLoopback(t, true)
	primary, _ := openOnLoopback(t, false)
	enlist(t, primary, second)
	enlist(t, primary, third)

	must(t, primary.Enlist(t.Context(), third.ID(), Report{Format: NewestFormat, DiskError: "full"}))
	wantError(t, primary.GiveWay(t.Context()), "too few")
	must(t, primary.Enlist(t.Context(), third.ID(), Report{Format: NewestFormat}))
	must(t, primary.GiveWay(t.Context()))
}
