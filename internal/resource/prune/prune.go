// Package prune runs one of the Engine API's prune routes on many engines, and adds up their reports.
package prune

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/filters"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/resource/locality"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/view/inventory"
	"github.com/shoal-cluster/shoal/internal/wire/fanout"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// timeout is long because an engine answers only once it has deleted everything.
const timeout = time.Hour

// Report is what engines deleted.
type Report struct {
	Deleted        []json.RawMessage
	SpaceReclaimed uint64
}

// Strings returns the entries of a report whose entries are names or IDs.
func (r Report) Strings() []string {
	entries := make([]string, len(r.Deleted))
	for i, entry := range r.Deleted {
		entries[i] = gjson.ParseBytes(entry).Str
	}
	return entries
}

// Add appends names or IDs to the report.
func (r *Report) Add(deleted ...string) {
	for _, entry := range deleted {
		r.Deleted = append(r.Deleted, json.RawMessage(rawjson.Encode(entry)))
	}
}

// With the filter Scope=Available, a client accepts that a prune skips the nodes that cannot be pruned now.
const (
	Scope     = "nodes"
	Available = "available"
)

// Across calls prune for each healthy engine that the filter "node" selects, and passes it the filters without
// Shoal's own. If an engine fails or is away, Across returns both an error and what the others have deleted.
func Across(
	engines []*view.Engine, args filters.Args, prune func(*view.Engine, filters.Args) (Report, error),
) (Report, error) {
	unselected := func(e *view.Engine) bool { return !view.Selected(args, e) }
	healthy, away := Split(slices.DeleteFunc(slices.Clone(engines), unselected))
	reports, err := fanout.Map(healthy, view.Concurrency, func(e *view.Engine) (Report, error) {
		report, err := prune(e, Without(Without(args, "node"), Scope))
		switch {
		case engine.Refused(err) && !errdefs.IsInvalidArgument(err):
			err = fmt.Errorf("node %s: %w", e.Name(), err)
		case errdefs.IsUnavailable(err) && engine.OutcomeUnknown(err):
			err = fmt.Errorf("%w; it may have been pruned all the same", err)
		}
		return report, err
	})
	if refusal, ok := errors.AsType[*engine.RefusalError](err); ok && errdefs.IsInvalidArgument(refusal) {
		return Report{}, refusal // Every engine refuses invalid filters in the same way.
	}
	return sum(reports), errors.Join(err, SkippedError(away, args))
}

func sum(reports []Report) (total Report) {
	for _, report := range reports {
		total.Deleted = append(total.Deleted, report.Deleted...)
		total.SpaceReclaimed += report.SpaceReclaimed
	}
	return total
}

// SkippedError returns the error for a prune that skipped some engines, or nil if its filters allow that. It has to
// be an error, because the response to a prune has no field for warnings.
func SkippedError(away []*view.Engine, args filters.Args) error {
	if len(away) == 0 || args.Contains(Scope) {
		return nil
	}
	return fault.Unavailable("only the healthy nodes were pruned, and not %s: prune again when they are all back, "+
		"or pass over them with --filter %s=%s", view.Names(away), Scope, Available)
}

// Split separates the healthy engines from those that are away. An engine that was never admitted, or is a
// duplicate of another node, is in neither list, because it holds nothing that belongs to the cluster.
func Split(engines []*view.Engine) (healthy, away []*view.Engine) {
	for _, e := range engines {
		if e.Healthy() {
			healthy = append(healthy, e)
		} else if e.Name() != "" && !e.Status().Duplicate {
			away = append(away, e)
		}
	}
	return healthy, away
}

// Exclude waits for the moves to and from a node, and keeps others from beginning until the hold is released.
func Exclude(ctx context.Context, gate *locality.Gate, e *view.Engine) (*locality.Hold, error) {
	hold, err := gate.Enter(ctx, nil, []string{locality.Stopped(e)})
	if errdefs.IsConflict(err) {
		err = fault.Conflict("node %s was not pruned, since things are moving to or from it: "+
			"prune again when `shoal status` no longer lists them", e.Name())
	}
	return hold, err
}

// SelectsByAge reports whether filters that an engine has accepted have an "until", and select an object. An engine
// counts the age of one that has moved from its arrival, and so spares it.
func SelectsByAge(args filters.Args, created time.Time, labels map[string]string) bool {
	return inventory.MatchLabels(args, labels) && slices.ContainsFunc(args.Get("until"), func(text string) bool {
		until, err := inventory.Until(text)
		return err == nil && !created.After(until)
	})
}

// On prunes one engine. Key names the list in the route's answer.
func On(ctx context.Context, e *view.Engine, path, key string, args filters.Args) (Report, error) {
	return OnWith(ctx, e, path, key, args, url.Values{})
}

// Resources prunes the volumes or the networks of one engine, and updates the view of them.
func Resources(ctx context.Context, e *view.Engine, kind engine.Kind, args filters.Args) (Report, error) {
	path, key := "/volumes/prune", "VolumesDeleted"
	if kind == engine.Network {
		path, key = "/networks/prune", "NetworksDeleted"
	}
	report, err := On(ctx, e, path, key, args)
	if err != nil {
		return report, err
	}
	return report, e.Mirror.RefreshResources(ctx, kind)
}

// OnWith is On for a route that has parameters besides its filters.
func OnWith(
	ctx context.Context, e *view.Engine, path, key string, args filters.Args, params url.Values,
) (Report, error) {
	encoded, err := filters.ToJSON(args)
	if err != nil {
		return Report{}, err
	}
	params.Set("filters", encoded)
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	answer, err := e.FetchObject(ctx, engine.Call{Method: http.MethodPost, Path: path, Query: params})
	if err != nil {
		return Report{}, err
	}
	report := Report{SpaceReclaimed: answer.Get("SpaceReclaimed").Uint()}
	for _, entry := range answer.Get(key).Array() {
		report.Deleted = append(report.Deleted, json.RawMessage(entry.Raw))
	}
	return report, nil
}

// Without returns a copy of the filters without the given key.
func Without(args filters.Args, key string) filters.Args {
	rest := args.Clone()
	for _, value := range args.Get(key) {
		rest.Del(key, value)
	}
	return rest
}
