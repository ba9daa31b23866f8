package store

import "testing"

func TestPrimaryGivesWayOnlyToAQuorumThatCanWrite(t *testing.T) {
	primary := openFounder(t, t.TempDir())
	addVoter(t, primary, t.TempDir())
	third := addVoter(t, primary, t.TempDir())

	must(t, primary.Enlist(t.Context(), third.ID(), Report{Format: NewestFormat, DiskError: "full"}))
	wantError(t, primary.GiveWay(t.Context()), "too few")
	must(t, primary.Enlist(t.Context(), third.ID(), Report{Format: NewestFormat}))
	must(t, primary.GiveWay(t.Context()))
}

func TestBannedManagerIsDismissedAndStaysOut(t *testing.T) {
	primary := openFounder(t, t.TempDir())
	const down = "no address"
	report := Report{Name: "down", Format: NewestFormat}
	must(t, primary.Enlist(t.Context(), down, report))
	must(t, primary.BanNode(t.Context(), down))
	if primary.Dismissed(down) {
		t.Error("it counts as dismissed while it is a member")
	}
	must(t, primary.DismissRemoved(t.Context()))
	if !primary.Dismissed(down) {
		t.Errorf("the managers are still %v", primary.Managers())
	}
	wantError(t, primary.Enlist(t.Context(), down, report), "being removed")
}
