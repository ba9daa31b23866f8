package identity

import (
	"crypto/x509/pkix"
	"testing"
)

func succeed(t *testing.T, a *Authority) (Succession, *Authority) {
	t.Helper()
	succession, err := a.NewSuccession()
	if err != nil {
		t.Fatal(err)
	}
	return succession, a.After(succession)
}

func TestTrustPassesOnlyToSuccessors(t *testing.T) {
	first, stranger := newAuthority(t), newAuthority(t)
	_, second := succeed(t, first)
	_, third := succeed(t, second)
	_, rival := succeed(t, first)

	forger := newAuthority(t)
	var err error
	copied := third.cert.Extensions[len(third.cert.Extensions)-1]
	if forger.cert, err = selfSignCA(forger.key, pkix.Extension{Id: endorsementID, Value: copied.Value}); err != nil {
		t.Fatal(err)
	}

	for name, test := range map[string]struct {
		manager, trusted *Authority
		want             bool
	}{
		"the successor":                        {second, first, true},
		"one that is two steps on":             {third, first, true},
		"the predecessor":                      {first, second, false},
		"another successor of the predecessor": {rival, second, false},
		"the successor of another cluster":     {third, stranger, false},
		"one that copies an endorsement":       {forger, second, false},
	} {
		err := VerifyManager(chainOf(t, test.manager.Manager(NewKey())), test.trusted.Token().CA)
		if (err == nil) != test.want {
			t.Errorf("%s: got %v, want it accepted: %t", name, err, test.want)
		}
	}
	if third.Cluster() != first.Token().CA {
		t.Error("the cluster is no longer known by its first CA")
	}
}

func TestSuccessionTakesTheOldKeyAndTheSalt(t *testing.T) {
	first, stranger := newAuthority(t), newAuthority(t)
	succession, second := succeed(t, first)
	if first.After(Succession{"a guess", succession.Certificate}) != first {
		t.Error("the old key and the public certificate were enough")
	}
	if stranger.After(succession) != stranger {
		t.Error("the store's record was enough")
	}
	if second.After(succession) != second {
		t.Error("a succession was applied twice")
	}

	for _, rotation := range []string{"", "later"} {
		old, present := first.RotatedToken(rotation), second.RotatedToken(rotation)
		if old.Admission == present.Admission || old.GossipKey != present.GossipKey {
			t.Errorf("rotation %q: want a new admission secret and the same gossip key", rotation)
		}
	}
}

func TestLastSuccessorStillFitsACommandLine(t *testing.T) {
	a := newAuthority(t)
	for range maxSuccessions {
		_, a = succeed(t, a)
	}
	const longestArgument = 128 << 10 // on Linux
	if token, err := a.ManagerToken(); err != nil || len(token) > longestArgument {
		t.Errorf("the token has %d bytes: %v", len(token), err)
	}
	if _, err := a.NewSuccession(); err == nil {
		t.Error("there is no limit")
	}
}

func TestRemovalCannotBeForged(t *testing.T) {
	a := newAuthority(t)
	removal := a.SealRemoval("one")
	if !a.HasSealed(removal) {
		t.Error("its own seal is refused")
	}
	if a.HasSealed(Removal{"another", removal.Seal}) || a.HasSealed(Removal{NodeID: "one"}) ||
		newAuthority(t).HasSealed(removal) {
		t.Error("a seal holds for another node or cluster, or is not needed")
	}
}
