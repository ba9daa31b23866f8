package images

import (
	"context"
	"encoding/json"
	"net/url"
	"slices"

	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/image"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/resource/prune"
	"github.com/shoal-cluster/shoal/internal/view/inventory"
	"github.com/shoal-cluster/shoal/internal/view/roster"
	"github.com/shoal-cluster/shoal/internal/wire/fanout"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// Prune removes the images that the cluster as a whole does not use. An engine
// cannot judge that: its tags may be stale, and its image in use elsewhere.
func (s *Service) Prune(ctx context.Context, args filters.Args) (prune.Report, error) {
	prunable, err := s.pruneTest(prune.Without(args, prune.Scope))
	if err != nil {
		return prune.Report{}, err
	}
	ctx = context.WithoutCancel(ctx)
	unused := slices.DeleteFunc(s.entries(), func(e *entry) bool { return !prunable(e) })
	sizes := s.ownSizes(ctx, unused)
	var report prune.Report
	for _, e := range unused { // newest first, and so children before their parents
		removed, err := s.pruneImage(ctx, e, prunable)
		if err != nil {
			return report, err
		}
		for _, item := range removed {
			report.Deleted = append(report.Deleted, json.RawMessage(rawjson.Encode(item)))
		}
		for _, held := range e.copies {
			if len(removed) > 0 && heldBy(held.Engine, held.ID) == nil {
				report.SpaceReclaimed += sizes[held.Engine][held.ID]
			}
		}
	}
	_, away := prune.Split(s.engines.All())
	return report, prune.PassedOver(away, args)
}

// pruneImage removes an image, unless it has found a use since it was listed.
func (s *Service) pruneImage(ctx context.Context, listed *entry, prunable func(*entry) bool) ([]image.DeleteResponse, error) {
	choice, end, err := s.chooseInTurn(ctx, listed.ID)
	if err != nil {
		return nil, err
	}
	defer end()
	entries := choice.entries()
	if len(entries) == 0 || !prunable(entries[0]) {
		return nil, nil
	}
	e := entries[0]
	needed, pardon := s.doom(e)
	defer pardon()
	if needed || len(s.users(e)) > 0 { // a create may have ended since the last look
		return nil, nil
	}
	return s.remove(ctx, removal{records: s.withoutImage(e), images: entries[:1], tags: e.tags})
}

// pruneTest returns a test for the images that a prune with these filters removes.
func (s *Service) pruneTest(args filters.Args) (func(*entry) bool, error) {
	if err := args.Validate(inventory.FilterKeys("dangling", "label", "label!", "until")); err != nil {
		return nil, err
	}
	danglingOnly, err := args.GetBoolOrDefault("dangling", true)
	if err != nil {
		return nil, err
	}
	// The containers of an unread node are unknown, and it would lose a pruned tag too.
	if unread := s.engines.Unread(s.store); len(unread) > 0 && !danglingOnly {
		return nil, fault.Unavailable("nothing was pruned, since containers on %s may use any image: "+
			"wait for it, remove it with docker node rm, or prune without --all", roster.Names(unread))
	}
	passes, err := s.compileFilters(prune.Without(args, "dangling"))
	if err != nil {
		return nil, err
	}
	// A tag that is being written does not count yet, so its image looks dangling.
	fresh := func(held *engine.Image) bool {
		return slices.ContainsFunc(held.Tags, func(tag string) bool { return s.beingWritten(held.Engine, tag) })
	}
	return func(e *entry) bool {
		return (!danglingOnly || len(e.tags) == 0 && !e.outvoted) && passes(e) && len(s.users(e)) == 0 && !slices.ContainsFunc(e.copies, fresh)
	}, nil
}

// ownSizes returns, by engine and ID, the space that each copy shares with no
// other image. It is for the report alone, so an engine that fails counts as 0.
func (s *Service) ownSizes(ctx context.Context, entries []*entry) map[*engine.Engine]map[string]uint64 {
	sizes := map[*engine.Engine]map[string]uint64{}
	var engines []*engine.Engine
	for _, e := range entries {
		for _, held := range e.copies {
			if sizes[held.Engine] == nil {
				sizes[held.Engine], engines = map[string]uint64{}, append(engines, held.Engine)
			}
		}
	}
	_ = fanout.Each(engines, roster.Concurrency, func(e *engine.Engine) error {
		listed, err := e.ListByID(ctx, engine.Call{Path: "/images/json", Query: url.Values{"shared-size": {"1"}}})
		for id, summary := range listed {
			sizes[e][id] = uint64(max(summary.Get("Size").Int()-max(summary.Get("SharedSize").Int(), 0), 0))
		}
		return err
	})
	return sizes
}

// Usage returns the images for `docker system df`, each once, given the
// engines' own reports. An image's sizes are those of all its copies together,
// as is the total of which clients take them to be parts.
func (s *Service) Usage(reports map[*engine.Engine]gjson.Result) []string {
	type copyKey struct {
		engine *engine.Engine
		id     string
	}
	measured := map[copyKey]gjson.Result{}
	for e, report := range reports {
		for _, listed := range report.Get("Images").Array() {
			measured[copyKey{e, listed.Get("Id").Str}] = listed
		}
	}
	var summaries []string
	for _, e := range s.entries() {
		summary := s.summary(e)
		for _, key := range []string{"Size", "SharedSize"} {
			var total int64
			for _, held := range e.copies {
				total += max(measured[copyKey{held.Engine, held.ID}].Get(key).Int(), 0)
			}
			summary.Set(key, rawjson.Encode(total))
		}
		summaries = append(summaries, summary.String())
	}
	return summaries
}
