// Package metrics exports a manager's metrics to Prometheus. Their names and labels are promised to users.
// No label takes its values from nodes, containers or clients, so the number of series is bounded.
package metrics

import (
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// Metrics is safe for concurrent use.
type Metrics struct {
	handler http.Handler

	requests, refusals, transfers, reschedules, moves *prometheus.CounterVec
	requestTime, schedulingTime                       *prometheus.HistogramVec
	transferred, moved                                prometheus.Counter
}

// New returns the metrics of a manager. It calls state at each scrape.
func New(state func() State) *Metrics {
	registry := prometheus.NewRegistry()
	process := collectors.NewProcessCollector(collectors.ProcessCollectorOpts{})
	registry.MustRegister(collectors.NewGoCollector(), process, stateCollector(state))
	factory := promauto.With(registry)
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return factory.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	histogram := func(name, help string, smallest time.Duration, labels ...string) *prometheus.HistogramVec {
		buckets := prometheus.ExponentialBuckets(smallest.Seconds(), 4, 10)
		return factory.NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets}, labels)
	}
	m := &Metrics{
		handler: promhttp.HandlerFor(registry, promhttp.HandlerOpts{}),
		requests: counter("shoal_requests_total", "API requests from this manager's own clients.",
			"method", "route", "code"),
		requestTime: histogram("shoal_request_duration_seconds",
			"Time until an answer began.", time.Millisecond, "method", "route"),
		schedulingTime: histogram("shoal_scheduling_duration_seconds",
			"Time that a decision spent in each stage.", 25*time.Microsecond, "stage"),
		refusals: counter("shoal_refusals_total", "Creates that no node fitted, by the filter that refused most nodes.",
			"reason"),
		transfers:   counter("shoal_image_transfers_total", "Attempts to copy an image between nodes.", "result"),
		transferred: counter("shoal_image_transfer_bytes_total", "Bytes read for those copies.").WithLabelValues(),
		reschedules: counter("shoal_reschedules_total", "Attempts to replace a container on another node.", "result"),
		moves:       counter("shoal_moves_total", "Attempts to move containers and volumes.", "result"),
		moved:       counter("shoal_move_bytes_total", "Bytes that agents have sent for those.").WithLabelValues(),
	}
	for _, result := range []string{succeeded, failed} { // start at zero, or an alert would miss the first event
		m.transfers.WithLabelValues(result)
		m.reschedules.WithLabelValues(result)
		m.moves.WithLabelValues(result)
	}
	return m
}

// Answered counts a request whose answer has begun. Its route is a pattern, not a path.
func (m *Metrics) Answered(method, route string, status int, took time.Duration) {
	m.requests.WithLabelValues(method, route, strconv.Itoa(status)).Inc()
	m.requestTime.WithLabelValues(method, route).Observe(took.Seconds())
}

// Scheduled records one stage of a decision.
func (m *Metrics) Scheduled(stage string, took time.Duration) {
	m.schedulingTime.WithLabelValues(strings.ReplaceAll(stage, " ", "_")).Observe(took.Seconds())
}

// Refused counts a create that no node fitted.
func (m *Metrics) Refused(reason string) { m.refusals.WithLabelValues(reason).Inc() }

// Transferred counts an attempt to copy an image.
func (m *Metrics) Transferred(err error) { m.transfers.WithLabelValues(resultOf(err)).Inc() }

// TransferredBytes counts what has been read for the copy of an image.
func (m *Metrics) TransferredBytes(n int) { m.transferred.Add(float64(n)) }

// Rescheduled counts an attempt to replace a container.
func (m *Metrics) Rescheduled(err error) { m.reschedules.WithLabelValues(resultOf(err)).Inc() }

// Moved counts an attempt to move containers or volumes.
func (m *Metrics) Moved(bytes int64, err error) {
	m.moves.WithLabelValues(resultOf(err)).Inc()
	m.moved.Add(float64(bytes))
}

const succeeded, failed = "succeeded", "failed"

func resultOf(err error) string {
	if err != nil {
		return failed
	}
	return succeeded
}
