package store

import "testing"

func TestPrimaryGivesWayOnlyToAQuorumThatCanWrite(t *testing.T) {
	primary := openFounder(t, t.TempDir())
	addVoter(t, primary, t.TempDir())
	third := addVoter(t, primary, t.TempDir())

	must(t, primary.Managers.HandleReport(t.Context(), third.Raft.ID(), Report{Format: NewestFormat, DiskError: "full"}))
	wantError(t, primary.Managers.StepDownForDisk(t.Context()), "too few")
	must(t, primary.Managers.HandleReport(t.Context(), third.Raft.ID(), Report{Format: NewestFormat}))
	must(t, primary.Managers.StepDownForDisk(t.Context()))
}

func TestBannedManagerIsDismissedAndStaysOut(t *testing.T) {
	primary := openFounder(t, t.TempDir())
	const down = "no address"
	report := Report{Name: "down", Format: NewestFormat}
	must(t, primary.Managers.HandleReport(t.Context(), down, report))
	must(t, primary.Nodes.Ban(t.Context(), down))
	if primary.Managers.Dismissed(down) {
		t.Error("it counts as dismissed while it is a member")
	}
	must(t, primary.Managers.DismissRemoved(t.Context()))
	if !primary.Managers.Dismissed(down) {
		t.Errorf("the managers are still %v", primary.Managers.All())
	}
	wantError(t, primary.Managers.HandleReport(t.Context(), down, report), "being removed")
}
