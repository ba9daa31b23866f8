package networks

import (
	"context"
	"errors"
	"testing"

	"github.com/sirupsen/logrus/hooks/test"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/resource/fabric"
	"github.com/shoal-cluster/shoal/internal/resource/homes"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/testkit/enginetest"
	"github.com/shoal-cluster/shoal/internal/view"
)

func TestOnlyAnOverlayMakesAConnectWaitForTheFabricsLeader(t *testing.T) {
	log, _ := test.NewNullLogger()
	shared, err := store.Open(t.Context(), t.TempDir(), "manager", log)
	if err != nil {
		t.Fatal(err)
	}
	defer shared.Close()
	engines, leader := &view.Roster{}, enginetest.New(t, "leader").Watch().Engine
	engines.Add(leader)
	if err := shared.Fabric.Put(t.Context(), store.Fabric{ID: "swarm", Leader: leader.ID}); err != nil {
		t.Fatal(err)
	}
	register := homes.NewRegister(engine.Network, engines, shared, log)
	s := New(engines, nil, register, nil, fabric.New(engines, shared, log))
	s.homes.Replace(nil, []*view.Resource{
		{Engine: leader, Name: "wide", ID: "wideid", Driver: overlayDriver},
		{Engine: leader, Name: "near", ID: "nearid", Driver: "bridge", Local: true},
	})
	s.fabric.FollowRecord()
	leader.Watcher.Lost(errors.New("cut off"))

	impatient, cancel := context.WithCancel(t.Context())
	cancel()
	for ref, want := range map[string]bool{"wide": true, "wideid": true, "near": false} {
		if waits := s.AwaitFabric(impatient, ref) != nil; waits != want {
			t.Errorf("a connect to %s waits: %t", ref, waits)
		}
	}
	s.fabric.NoteChange()
	if err := s.AwaitFabric(impatient, "wide"); err != nil {
		t.Errorf("a connect waits after the election: %v", err)
	}
}
