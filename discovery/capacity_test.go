package discovery

import (
	"strconv"
	"testing"
	"testing/synctest"

	"github.com/shoal-cluster/shoal/internal/wire/limit"
)

func TestMembersAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRoster(nil)
		live, gone, late := signed(t, "live", 1, false), signed(t, "gone", 2, false), signed(t, "late", 3, false)
		for _, m := range []member{live, gone} {
			must(t, r.admit(nodeOf(m)))
			r.NotifyJoin(nodeOf(m))
		}
		r.NotifyLeave(nodeOf(gone))
		for i := range limit.GossipMembers - 2 {
			must(t, r.count(peer{ID: strconv.Itoa(i)}))
		}

		wantError(t, r.admit(nodeOf(late)), "which is the limit")
		wantError(t, r.admit(nodeOf(signed(t, "live", 4, false))), "which is the limit") // a known key at another address
		must(t, r.admit(nodeOf(live)))
		must(t, r.admit(nodeOf(gone)))

		advance(countedFor)
		must(t, r.admit(nodeOf(late)))
		if len(r.heard) != 2 {
			t.Errorf("%d members have a place, want the live one and the newcomer", len(r.heard))
		}
	})
}
