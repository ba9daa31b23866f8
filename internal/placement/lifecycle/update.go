package lifecycle

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"strings"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/placement"
	"github.com/shoal-cluster/shoal/internal/placement/spec"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/label"
	"github.com/shoal-cluster/shoal/scheduler/node"
)

// Rename gives a container a name that no other in the cluster has.
func (s *Service) Rename(ctx context.Context, container *view.Container, newName string) error {
	name, err := spec.CheckName(newName)
	if err != nil {
		return err
	}
	e, path := container.Engine, "/containers/"+container.ID+"/rename"
	call := engine.Call{Method: http.MethodPost, Path: path, Query: url.Values{"name": {newName}}}
	if name == container.Name {
		_, err := e.Fetch(ctx, call) // The engine refuses this, in its own words.
		return err
	}
	if err := s.checkKeepsID(container, name); err != nil {
		return err
	}
	change, err := s.Rescheduler().BeginChange(ctx, container)
	if err != nil {
		return err
	}
	defer change.End()
	claim, err := s.Ledger.ClaimName(placement.RefOf(container), name)
	if err != nil {
		return err
	}
	defer s.Ledger.Release(claim)
	if err := s.Leadership.Verify(ctx); err != nil { // Another primary could have given the name out.
		return err
	}

	ctx = context.WithoutCancel(ctx)
	_, err = e.Fetch(ctx, call)
	renamed := append(s.linkTargets(container), container.ID)
	if engine.OutcomeUnknown(err) || err == nil && e.Mirror.Refresh(ctx, renamed...) != nil {
		s.Ledger.MarkPending(claim)
	}
	if err == nil { // If it is not recorded now, the next primary learns it from the engine.
		_ = change.Record(func(task *store.Task) { task.Name = name })
	}
	return err
}

// checkKeepsID refuses a name by which a superseded container would get the ID of its replacement.
func (s *Service) checkKeepsID(c *view.Container, name string) error {
	id, suffix := c.ID, view.SupersededName("", c.ID)
	if past := c.Past(); past != nil {
		id = past.ID
	}
	holders := s.Containers.Inventory.Known(id)
	if c.Superseded() && !strings.HasSuffix(name, suffix) && len(holders) > 0 {
		return fault.Conflict("only its name tells container %s from %s, which has replaced it: "+
			"choose a name that ends in %s", c.Name, holders[0].Name, suffix)
	}
	return nil
}

// Update changes a container's limits, if its node has room for them, and returns the engine's answer.
// Body is written in the given version of the API.
func (s *Service) Update(ctx context.Context, c *view.Container, body []byte, version string) ([]byte, error) {
	var update struct {
		engine.Limits
		RestartPolicy struct{ Name string }
	}
	if err := json.Unmarshal(body, &update); err != nil {
		return nil, fault.Invalid("invalid JSON: %v", err)
	}
	e, policy := c.Engine, update.RestartPolicy.Name
	if policy != "" && policy != "no" && c.Labels[label.Fence] == "true" {
		return nil, spec.ErrFencedRestart
	}
	change, err := s.Rescheduler().BeginChange(ctx, c)
	if err != nil {
		return nil, err
	}
	defer change.End()
	want := s.Rules.Reserved(spec.Updated(c.Limits, update.Limits), c.Labels, e.Status().CPUs)
	growth, err := s.Ledger.ClaimGrowth(placement.RefOf(c), node.Resources(want))
	if err != nil {
		return nil, err
	}
	defer s.Ledger.Release(growth)
	if policy == "always" || policy == "on-failure" && c.State.ExitCode != 0 { // Its engine will start it again.
		gpus, err := s.claimGPUs(c)
		if err != nil {
			return nil, err
		}
		defer s.Ledger.Release(gpus)
	}

	ctx = context.WithoutCancel(ctx)
	call := engine.Call{Method: http.MethodPost, Path: "/containers/" + c.ID + "/update", Version: version}
	answer, err := e.Fetch(ctx, call.WithJSON(string(body)))
	_ = e.Mirror.Refresh(ctx, c.ID) // If this fails, the engine's event or a later listing updates the view.
	if err != nil {
		return nil, err
	}
	return answer, change.Record(func(task *store.Task) { task.Request = spec.WithUpdate(task.Request, body) })
}
