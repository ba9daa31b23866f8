package api

import (
	"bufio"
	"cmp"
	"errors"
	"mime"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/docker/docker/api/types/events"
	timetypes "github.com/docker/docker/api/types/time"
	"github.com/sirupsen/logrus"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/engine/shape"
	"github.com/shoal-cluster/shoal/internal/view/eventlog"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
)

// eventHandlers serve `docker events`.
type eventHandlers struct {
	events *eventlog.Log
	log    logrus.FieldLogger
}

func (h eventHandlers) stream(w http.ResponseWriter, r *request, selection eventlog.Query) error {
	subscription := h.events.Subscribe(selection)
	mediaType, prefix := eventMediaType(r), ""
	if mediaType == jsonSequence {
		prefix = "\x1e"
	}
	w.Header().Set("Content-Type", mediaType)
	out := beginStream(w, http.StatusOK)

	knowsImageCreate := !r.olderThan("1.46")
	convert := shape.Event.Converter(engine.MaxAPIVersion, r.version)
	err := subscription.Follow(r.Context(), func(batch []*eventlog.Event) error {
		lines := bufio.NewWriter(out)
		for _, event := range batch {
			if !knowsImageCreate && event.Is(events.ImageEventType, events.ActionCreate) {
				continue
			}
			if _, err := lines.WriteString(prefix + convert(event.JSON()) + "\n"); err != nil {
				return err
			}
		}
		return lines.Flush()
	})
	if errors.Is(err, eventlog.ErrTooSlow) {
		h.log.WithField("client", r.RemoteAddr).Warnf("Ending an event stream: %v", err)
		abort()
	}
	return nil
}

const (
	jsonLines    = "application/jsonl"
	jsonSequence = "application/json-seq"
)

// eventMediaType returns the type of stream that the client likes best. As on an engine, a wildcard names none.
func eventMediaType(r *request) string {
	best, bestWeight := jsonLines, 0.0
	if r.olderThan("1.52") {
		best = "application/json"
	}
	accepted := strings.Split(strings.Join(r.Header.Values("Accept"), ","), ",")
	for _, offer := range []string{jsonLines, "application/x-ndjson", jsonSequence} {
		for _, item := range accepted {
			mediaType, params, _ := mime.ParseMediaType(item) // A malformed item matches no offer.
			weight, _ := strconv.ParseFloat(cmp.Or(params["q"], "1"), 64)
			if mediaType == offer && weight > bestWeight {
				best, bestWeight = offer, weight
			}
		}
	}
	return best
}

func eventQuery(r *request) (selection eventlog.Query, err error) {
	if selection.Since, err = timestamp(r, "since"); err != nil {
		return selection, err
	}
	if selection.Until, err = timestamp(r, "until"); err != nil {
		return selection, err
	}
	if !selection.Until.IsZero() && selection.Until.Before(selection.Since) {
		return selection, fault.Invalid("`since` time (%s) cannot be after `until` time (%s)",
			r.query("since"), r.query("until"))
	}
	selection.Filter.Args, err = readFilters(r)
	return selection, err
}

// timestamp reads a parameter of Unix seconds, with or without a fraction.
func timestamp(r *request, key string) (time.Time, error) {
	text := r.query(key)
	if text == "" {
		return time.Time{}, nil
	}
	seconds, nanoseconds, err := timetypes.ParseTimestamps(text, 0)
	if err != nil {
		return time.Time{}, fault.Invalid("%s must be a Unix timestamp, not %q", key, text)
	}
	return time.Unix(seconds, nanoseconds), nil
}
