package cluster

import (
	"errors"
	"strconv"
	"testing"

	"github.com/sirupsen/logrus/hooks/test"
	"golang.org/x/sync/errgroup"

	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/wire/limit"
)

func TestNodesAreBounded(t *testing.T) {
	log, _ := test.NewNullLogger()
	shared, err := store.Open(t.Context(), t.TempDir(), "m1", log)
	if err != nil {
		t.Fatal(err)
	}
	defer shared.Close()
	var registering errgroup.Group
	registering.SetLimit(512)
	for i := range limit.GossipMembers {
		registering.Go(func() error {
			id := strconv.Itoa(i)
			_, err := shared.Nodes.Register(t.Context(), store.Node{ID: id, Name: "n" + id})
			return err
		})
	}
	if err := registering.Wait(); err != nil {
		t.Fatal(err)
	}

	for id, want := range map[string]error{"new": limit.ErrMembers, "0": nil, "m1": nil} {
		if err := checkAdmission(shared, id, true); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", id, err, want)
		}
	}
	if err := errors.Join(shared.Nodes.Ban(t.Context(), "0"), checkAdmission(shared, "new", true)); err != nil {
		t.Errorf("after a removal: %v", err)
	}
}
