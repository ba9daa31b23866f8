package api

import (
	"bufio"
	"cmp"
	"context"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/versions"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/engine/shape"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/view/inventory"
	"github.com/shoal-cluster/shoal/internal/wire/fanout"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

func (h containerHandlers) list(w http.ResponseWriter, r *request, selection inventory.Query) error {
	containers, err := h.cluster.ListContainers(r.Context(), selection)
	if err != nil {
		return err
	}
	var sized map[string]gjson.Result
	if r.flag("size") {
		if sized, err = measure(r.Context(), containers); err != nil {
			return err
		}
	}

	appendSummary := summariesAt(r.version)

	// A large cluster's list is streamed, so that it is never in memory as a whole.
	w.Header().Set("Content-Type", "application/json")
	out := bufio.NewWriterSize(w, min(len(containers)+1, 256)<<10) // An entry is about 1 KiB.
	view := presentation(h.cluster, r)
	entry := []byte("[")
	for i, c := range containers {
		if i > 0 {
			entry = append(entry, ',')
		}
		entry = appendSizes(appendSummary(entry, c, view), sized[c.ID])
		if _, err := out.Write(entry); err != nil {
			abort()
		}
		entry = entry[:0]
	}
	_, _ = out.Write(append(entry, "]\n"...))
	_ = out.Flush() // A client that has gone cannot be told.
	return nil
}

// summariesAt returns [view.Container.AppendSummary] for the clients of an API version. Lists are long and frequent,
// so an entry is taken apart only if it has something that the version lacks.
func summariesAt(version string) func([]byte, *view.Container, view.Presentation) []byte {
	convert := shape.ContainerSummary.Converter(engine.MaxAPIVersion, version)
	isOld, hasHealth := versions.LessThan(version, "1.48"), !versions.LessThan(version, "1.52")
	return func(dst []byte, c *view.Container, how view.Presentation) []byte {
		start := len(dst)
		dst = c.AppendSummary(dst, how)
		if isOld && c.SummaryVaries() {
			dst = append(dst[:start], convert(string(dst[start:]))...)
		}
		if hasHealth {
			dst = append(dst[:len(dst)-len("}")], `,"Health":{"Status":`...)
			dst = gjson.AppendJSONString(dst, cmp.Or(c.State.Health, container.NoHealthcheck))
			dst = append(strconv.AppendInt(append(dst, `,"FailingStreak":`...), int64(c.State.FailingStreak), 10), "}}"...)
		}
		return dst
	}
}

func containerQuery(r *request) (inventory.Query, error) {
	args, err := readFilters(r)
	if err != nil {
		return inventory.Query{}, err
	}
	for _, key := range []string{"before", "since"} { // Old SDKs send these as parameters.
		if ref := r.query(key); ref != "" {
			args.Add(key, ref)
		}
	}
	selection := inventory.Query{All: r.flag("all"), Filters: args}
	if limit := r.query("limit"); limit != "" {
		if selection.Limit, err = strconv.Atoi(limit); err != nil {
			return selection, fault.Invalid("limit must be a whole number, not %q", limit)
		}
	}
	return selection, nil
}

// measure asks the engines for the containers' sizes, which the view lacks because no event reports them.
func measure(ctx context.Context, containers []*view.Container) (map[string]gjson.Result, error) {
	byEngine := map[*view.Engine][]string{}
	for _, c := range containers {
		if c.Engine.Healthy() {
			byEngine[c.Engine] = append(byEngine[c.Engine], c.ID)
		}
	}
	engines := slices.Collect(maps.Keys(byEngine))
	lists, err := fanout.Map(engines, view.Concurrency, func(e *view.Engine) (map[string]gjson.Result, error) {
		filter := rawjson.Encode(map[string][]string{"id": byEngine[e]})
		query := url.Values{"all": {"1"}, "size": {"1"}, "filters": {filter}}
		return e.ListByID(ctx, engine.Call{Path: "/containers/json", Query: query})
	})
	sized := map[string]gjson.Result{}
	for _, list := range lists {
		maps.Copy(sized, list)
	}
	return sized, err
}

// appendSizes adds the size fields of measured to the JSON object at the end of entry.
func appendSizes(entry []byte, measured gjson.Result) []byte {
	if !measured.Exists() {
		return entry
	}
	entry = entry[:len(entry)-len("}")]
	for _, key := range []string{"SizeRw", "SizeRootFs"} {
		entry = strconv.AppendInt(append(entry, `,"`+key+`":`...), measured.Get(key).Int(), 10)
	}
	return append(entry, '}')
}
