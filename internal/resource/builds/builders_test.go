package builds

import (
	"fmt"
	"io"
	"testing"

	"github.com/sirupsen/logrus"
	"golang.org/x/sync/errgroup"

	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/view"
)

func TestFullTableForgetsIdleClients(t *testing.T) {
	log := logrus.New()
	log.SetOutput(io.Discard)
	shared, err := store.Open(t.Context(), t.TempDir(), "manager", log)
	if err != nil {
		t.Fatal(err)
	}
	defer shared.Close()
	var writes errgroup.Group // Writes that come together share one flush.
	for i := range maxClients {
		writes.Go(func() error { return shared.Builders.Put(t.Context(), fmt.Sprint(i), "node") })
	}
	if err := writes.Wait(); err != nil {
		t.Fatal(err)
	}

	a := NewAssigner(new(view.Roster), shared)
	const active = 100
	for i := range active {
		_, _ = a.For(t.Context(), fmt.Sprint(i)) // There is no engine to give.
	}
	if err := a.makeRoom(t.Context()); err != nil {
		t.Fatal(err)
	}
	if left := len(shared.Builders.All()); left != maxClients/2 {
		t.Errorf("%d clients are left", left)
	}
	for i := range active {
		if shared.Builders.Get(fmt.Sprint(i)) == "" {
			t.Errorf("active client %d was forgotten", i)
		}
	}
}
