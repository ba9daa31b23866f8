package trail

import (
	"context"
	"slices"
	"testing"
)

func TestTrailListsEachNodeOnce(t *testing.T) {
	ctx, trail := Begin(t.Context())
	Name(ctx, "web")
	for _, node := range []string{"n2", "n1", "n2"} {
		Visit(ctx, node)
	}
	if subject, nodes := trail.Read(); subject != "web" || !slices.Equal(nodes, []string{"n1", "n2"}) {
		t.Errorf("got %q on %q", subject, nodes)
	}
}

func TestOnlyVisitsAndWritesAreChanges(t *testing.T) {
	for _, c := range []struct {
		name    string
		note    func(context.Context)
		changes bool
	}{
		{"a name", func(ctx context.Context) { Name(ctx, "web") }, false},
		{"a visit", func(ctx context.Context) { Visit(ctx, "n1") }, true},
		{"a write", Store, true},
	} {
		ctx, _ := Begin(t.Context())
		if c.note(ctx); MayHaveChanged(ctx) != c.changes {
			t.Errorf("after %s, MayHaveChanged is %t", c.name, !c.changes)
		}
	}
}
