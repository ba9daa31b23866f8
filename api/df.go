package api

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/moby/locker"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/cluster"
	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/engine/shape"
	"github.com/shoal-cluster/shoal/internal/resource/prune"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/view/inventory"
	"github.com/shoal-cluster/shoal/internal/wire/fanout"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/human"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// diskHandlers serve `docker system df`.
type diskHandlers struct {
	cluster *cluster.Cluster

	measuring locker.Locker // by node ID, for the engines that are older than sharedMeasuringSince
}

const (
	// measureTimeout is long because an engine walks every volume to answer.
	measureTimeout = 30 * time.Minute
	// An engine whose API is older than sharedMeasuringSince refuses a second request while it is measuring.
	sharedMeasuringSince = "1.42"
)

// usage adds up the engines' reports, and presents each object as the list of its kind does. It
// fails if a node gives no report, since clients would show a partial sum as the total.
func (h *diskHandlers) usage(w http.ResponseWriter, r *request) error {
	var types []string
	if !r.olderThan("1.42") {
		types = r.params["type"]
	}
	for _, kind := range types {
		if !slices.Contains([]string{"container", "image", "volume", "build-cache"}, kind) {
			return fault.Invalid("unknown object type: %s", kind)
		}
	}
	wanted := func(kind string) bool { return len(types) == 0 || slices.Contains(types, kind) }
	healthy, away := prune.Split(h.cluster.Engines.All())
	reports, err := h.measureEngines(r.Context(), healthy, types)
	if err != nil {
		return err
	}
	if len(away) > 0 {
		return fault.Unavailable("the disk usage of %s cannot be measured, since only healthy nodes answer. "+
			"The others hold %s", view.Names(away), describeUsage(reports, wanted))
	}

	var usage rawjson.Object
	usage.Set("LayersSize", "0")
	for _, key := range []string{"Images", "Containers", "Volumes", "BuildCache"} {
		usage.Set(key, "null")
	}
	if wanted("image") {
		usage.Set("LayersSize", rawjson.Encode(sumOf(reports, "LayersSize")))
		usage.Set("Images", imageList(h.cluster.Images.Lister.Usage(reports), shape.ImageUsage, r.version))
	}
	if wanted("container") {
		containers, err := h.containerUsage(r, reports)
		if err != nil {
			return err
		}
		usage.Set("Containers", rawjson.Array(containers))
	}
	if wanted("volume") {
		usage.Set("Volumes", rawjson.Array(h.cluster.Volumes.Usage(reports)))
	}
	if wanted("build-cache") {
		var records []string
		for _, record := range allOf(reports, "BuildCache") {
			records = append(records, record.Raw)
		}
		usage.Set("BuildCache", rawjson.Array(records))
	}
	document := shape.DiskUsage(r.flag("verbose")).Convert(usage.String(), engine.MaxAPIVersion, r.version)
	return writeJSON(w, http.StatusOK, document, nil)
}

func (h *diskHandlers) measureEngines(
	ctx context.Context, engines []*view.Engine, types []string,
) (map[*view.Engine]gjson.Result, error) {
	ctx, cancel := context.WithTimeout(ctx, measureTimeout)
	defer cancel()
	answers, err := fanout.Map(engines, view.Concurrency, func(e *view.Engine) (gjson.Result, error) {
		if !e.Status().API.Has(sharedMeasuringSince) {
			h.measuring.Lock(e.ID)
			defer h.measuring.Unlock(e.ID) //nolint:errcheck // It fails only for a name that is not locked.
		}
		report, err := e.FetchJSON(ctx, engine.Call{Path: "/system/df", Query: url.Values{"type": types}})
		if engine.Refused(err) {
			return report, fmt.Errorf("node %s: %w", e.Name(), err)
		}
		return report, err
	})
	reports := make(map[*view.Engine]gjson.Result, len(engines))
	for i, e := range engines {
		reports[e] = answers[i]
	}
	return reports, err
}

func (h *diskHandlers) containerUsage(r *request, reports map[*view.Engine]gjson.Result) ([]string, error) {
	measured := map[string]gjson.Result{}
	for _, container := range allOf(reports, "Containers") {
		measured[container.Get("Id").Str] = container
	}
	containers, err := h.cluster.ListContainers(r.Context(), inventory.Query{All: true})
	view, appendSummary := presentation(h.cluster, r), summariesAt(r.version)
	summaries := make([]string, len(containers))
	for i, c := range containers {
		summaries[i] = string(appendSizes(appendSummary(nil, c, view), measured[c.ID]))
	}
	return summaries, err
}

// describeUsage puts the totals into words. Clients can show a partial result only as the text of an error.
func describeUsage(reports map[*view.Engine]gjson.Result, wanted func(kind string) bool) string {
	var parts []string
	for _, part := range []struct{ kind, name, sizes string }{
		{"image", "images", "LayersSize"},
		{"container", "containers", "Containers.#.SizeRw"},
		{"volume", "volumes", "Volumes.#.UsageData.Size"},
		{"build-cache", "build cache", "BuildCache.#.Size"},
	} {
		if wanted(part.kind) {
			parts = append(parts, human.Bytes(sumOf(reports, part.sizes))+" of "+part.name)
		}
	}
	return strings.Join(parts, ", ")
}

// sumOf adds up the sizes at a path in the reports, except those that an engine reports as unknown.
func sumOf(reports map[*view.Engine]gjson.Result, path string) (sum int64) {
	for _, size := range allOf(reports, path) {
		sum += max(size.Int(), 0)
	}
	return sum
}

// allOf concatenates the lists that the reports have under key.
func allOf(reports map[*view.Engine]gjson.Result, key string) (all []gjson.Result) {
	for _, report := range reports {
		all = append(all, report.Get(key).Array()...)
	}
	return all
}
