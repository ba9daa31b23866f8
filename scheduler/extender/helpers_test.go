package extender_test

import (
	"context"
	"testing"

	"github.com/shoal-cluster/shoal/scheduler"
	"github.com/shoal-cluster/shoal/scheduler/extender"
	"github.com/shoal-cluster/shoal/scheduler/node"
)

const (
	cpu = 1_000_000_000
	mib = 1 << 20
	gib = 1 << 30
)

func newScheduler(t *testing.T, config scheduler.Config) *scheduler.Scheduler {
	t.Helper()
	s, err := scheduler.New(config)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// winner returns the name of the chosen node, or "" if there is none.
func winner(s *scheduler.Scheduler, req *node.Request, nodes []*node.Node) string {
	if d, err := s.Schedule(context.Background(), req, nodes); err == nil {
		return d.Node.Name
	}
	return ""
}

func decide(t *testing.T, s *scheduler.Scheduler, req *node.Request, nodes []*node.Node) *scheduler.Decision {
	t.Helper()
	d, err := s.Schedule(t.Context(), req, nodes)
	if err != nil {
		t.Fatal(err)
	}
	return d
}

// An attempt places one container in steps, as a caller with a lock does.
type attempt struct {
	scheduler *scheduler.Scheduler
	extender.Advice
}

func (a *attempt) Decide(req *node.Request, nodes []*node.Node) (*scheduler.Decision, error) {
	return a.scheduler.Decide(scheduler.Query{Request: req, Fleet: scheduler.NewFleet(nodes...), Advice: &a.Advice})
}
