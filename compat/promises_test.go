package compat

import (
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	logtest "github.com/sirupsen/logrus/hooks/test"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/shoal-cluster/shoal/api"
	"github.com/shoal-cluster/shoal/cluster"
	"github.com/shoal-cluster/shoal/internal/cli"
	"github.com/shoal-cluster/shoal/internal/observe/metrics"
	"github.com/shoal-cluster/shoal/internal/store"
)

const promisedPath = "testdata/promised.txt"

var add = flag.Bool("add", false, "add what is new to "+promisedPath)

// TestPromises holds the list of promises equal to what the program has and the user docs show.
func TestPromises(t *testing.T) {
	listing, err := os.ReadFile(promisedPath)
	if !errors.Is(err, fs.ErrNotExist) {
		must(t, err)
	}
	promised := strings.FieldsFunc(string(listing), func(r rune) bool { return r == '\n' || r == '\r' })
	docs := readUserDocs(t)
	shown := slices.Concat(
		usedByExamples(t, goAPI(t)), commands(cli.Tree(), docs), routes(docs), shownLabels(t, docs), metricsWithLabels(docs),
	)

	for _, line := range promised {
		if !slices.Contains(shown, line) {
			t.Errorf("promised, and now removed, changed or left out of the docs: %s", line)
		}
	}
	if *add {
		all := slices.Compact(slices.Sorted(slices.Values(slices.Concat(promised, shown))))
		must(t, os.WriteFile(promisedPath, []byte(strings.Join(all, "\n")+"\n"), 0o644))
		return
	}
	for _, line := range shown {
		if !slices.Contains(promised, line) {
			t.Errorf("new in the docs; to promise it for good, run `make docs`: %s", line)
		}
	}
}

// commands gives an alias or a shorthand a line of its own, so that a new one changes no other.
func commands(cmd *cobra.Command, docs userDocs) []string {
	path := cmd.CommandPath()
	if !docs.show(path) {
		return nil
	}
	lines := []string{"command " + path}
	for _, alias := range cmd.Aliases {
		if docs.show(cmd.Parent().CommandPath() + " " + alias) {
			lines = append(lines, fmt.Sprintf("command %s, also %s", path, alias))
		}
	}
	cmd.LocalFlags().VisitAll(func(f *pflag.Flag) {
		if f.Hidden || !docs.show("--"+f.Name) {
			return
		}
		lines = append(lines, fmt.Sprintf("flag %s --%s %s", path, f.Name, f.Value.Type()))
		if f.Shorthand != "" {
			lines = append(lines, fmt.Sprintf("flag %s --%s, also -%s", path, f.Name, f.Shorthand))
		}
	})
	for _, sub := range cmd.Commands() {
		lines = append(lines, commands(sub, docs)...)
	}
	return lines
}

func routes(docs userDocs) (lines []string) {
	log, _ := logtest.NewNullLogger()
	handler := api.NewHandler(cluster.New(cluster.Config{Store: &store.Store{}, Log: log}), api.Options{Log: log})
	for _, route := range handler.(interface{ Routes() []string }).Routes() {
		if docs.show(route) {
			lines = append(lines, "route "+route)
		}
	}
	return lines
}

func shownLabels(t *testing.T, docs userDocs) []string {
	return slices.DeleteFunc(labels(t), func(line string) bool { return !docs.show(strings.TrimPrefix(line, "label ")) })
}

var (
	sample          = regexp.MustCompile(`(?m)^(shoal_\w+)(\{.*\})? `)
	labelValue      = regexp.MustCompile(`="[^"]*"`)
	histogramSuffix = regexp.MustCompile(`_(bucket|count|sum)$`)
	metricType      = regexp.MustCompile(`(?m)^# TYPE (shoal_\w+) (\w+)$`)
)

// metricsWithLabels records one of everything first, because a scrape leaves out a metric
// that has no samples.
func metricsWithLabels(docs userDocs) (lines []string) {
	m := metrics.New(func() metrics.State { return metrics.State{} })
	m.Answered(http.MethodGet, "/info", http.StatusOK, 0)
	m.Scheduled("filter", 0)
	m.Refused("health")
	scrape := httptest.NewRecorder()
	m.Monitor(nil).ServeHTTP(scrape, httptest.NewRequest(http.MethodGet, "/metrics", nil))

	for _, found := range metricType.FindAllStringSubmatch(scrape.Body.String(), -1) {
		if docs.show(found[1]) {
			lines = append(lines, fmt.Sprintf("metric %s is a %s", found[1], found[2]))
		}
	}
	for _, found := range sample.FindAllStringSubmatch(scrape.Body.String(), -1) {
		if docs.show(histogramSuffix.ReplaceAllString(found[1], "")) {
			lines = append(lines, "metric "+found[1]+labelValue.ReplaceAllString(found[2], ""))
		}
	}
	return slices.Compact(lines)
}
