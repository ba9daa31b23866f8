package api

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/fanout"
	"github.com/shoal-cluster/shoal/internal/fault"
	"github.com/shoal-cluster/shoal/internal/inventory"
	"github.com/shoal-cluster/shoal/internal/prune"
	"github.com/shoal-cluster/shoal/internal/rawjson"
	"github.com/shoal-cluster/shoal/internal/roster"
)

const (
	// measureTimeout is long because an engine walks every volume to answer.
	measureTimeout = 30 * time.Minute
	// An engine older than sharedMeasuringSince refuses a second question while it works on one.
	sharedMeasuringSince = "1.42"
)

// diskUsage adds up the engines' reports, and shows each object as its list does. It fails if a
// node gives none, since clients would show a part as the total.
func (s *server) diskUsage(w http.ResponseWriter, r *http.Request) error {
	types := r.URL.Query()["type"]
	for _, kind := range types {
		if !slices.Contains([]string{"container", "image", "volume", "build-cache"}, kind) {
			return fault.Invalid("unknown object type: %s", kind)
		}
	}
	wanted := func(kind string) bool { return len(types) == 0 || slices.Contains(types, kind) }
	reports, err := s.measureEngines(r)
	if err != nil {
		return err
	}

	var usage rawjson.Object
	usage.Set("LayersSize", "0")
	for _, key := range []string{"Images", "Containers", "Volumes", "BuildCache"} {
		usage.Set(key, "null")
	}
	if wanted("image") {
		var size int64
		for _, report := range reports {
			size += report.Get("LayersSize").Int()
		}
		usage.Set("LayersSize", rawjson.Encode(size))
		usage.Set("Images", imageList(s.cluster.Images().Usage(reports), apiVersion(r)))
	}
	if wanted("container") {
		containers, err := s.containerUsage(r.Context(), reports)
		if err != nil {
			return err
		}
		usage.Set("Containers", rawjson.Array(containers))
	}
	if wanted("volume") {
		usage.Set("Volumes", rawjson.Array(s.cluster.Volumes().Usage(reports)))
	}
	if wanted("build-cache") {
		var records []string
		for _, record := range allOf(reports, "BuildCache") {
			records = append(records, record.Raw)
		}
		usage.Set("BuildCache", rawjson.Array(records))
	}
	return writeJSON(w, http.StatusOK, usage.String())
}

func (s *server) measureEngines(r *http.Request) (map[*engine.Engine]gjson.Result, error) {
	ctx, cancel := context.WithTimeout(r.Context(), measureTimeout)
	defer cancel()
	if away := prune.Away(s.cluster.AllEngines()); len(away) > 0 {
		return nil, fault.Unavailable("the disk usage of %s cannot be measured, since only healthy nodes answer: "+
			"ask again when all are back, or remove those that are gone for good with docker node rm", roster.Names(away))
	}
	engines := s.cluster.Engines()
	answers, err := fanout.Map(engines, roster.Concurrency, func(e *engine.Engine) (gjson.Result, error) {
		if !e.Status().API.Has(sharedMeasuringSince) {
			s.measuring.Lock(e.ID)
			defer s.measuring.Unlock(e.ID) //nolint:errcheck // fails only for a name that is not locked
		}
		report, err := e.FetchJSON(ctx, engine.Call{Path: "/system/df", Query: r.URL.Query()})
		if engine.Refused(err) {
			return report, fmt.Errorf("node %s: %w", e.Name(), err)
		}
		return report, err
	})
	reports := make(map[*engine.Engine]gjson.Result, len(engines))
	for i, e := range engines {
		reports[e] = answers[i]
	}
	return reports, err
}

func (s *server) containerUsage(ctx context.Context, reports map[*engine.Engine]gjson.Result) ([]string, error) {
	measured := map[string]gjson.Result{}
	for _, container := range allOf(reports, "Containers") {
		measured[container.Get("Id").Str] = container
	}
	containers, err := s.cluster.Containers(ctx, inventory.Query{All: true})
	view := s.cluster.View()
	summaries := make([]string, len(containers))
	for i, c := range containers {
		summaries[i] = string(appendSizes(c.AppendSummary(nil, view), measured[c.ID]))
	}
	return summaries, err
}

// allOf joins the reports' lists of one key.
func allOf(reports map[*engine.Engine]gjson.Result, key string) (all []gjson.Result) {
	for _, report := range reports {
		all = append(all, report.Get(key).Array()...)
	}
	return all
}
