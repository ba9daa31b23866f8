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
)

const promisedPath = "testdata/promised.txt"

var add = flag.Bool("add", false, "add what is new to "+promisedPath)

func TestPromises(t *testing.T) {
	listing, err := os.ReadFile(promisedPath)
	if !errors.Is(err, fs.ErrNotExist) {
		must(t, err)
	}
	promised := strings.FieldsFunc(string(listing), func(r rune) bool { return r == '\n' || r == '\r' })
	present := slices.Concat(goAPI(t), commands(cli.Tree()), routes(), labels(t), metricsWithLabels())

	for _, line := range promised {
		if !slices.Contains(present, line) {
			t.Errorf("promised, and now removed or changed: %s", line)
		}
	}
	if *add {
		all := slices.Compact(slices.Sorted(slices.Values(slices.Concat(promised, present))))
		must(t, os.WriteFile(promisedPath, []byte(strings.Join(all, "\n")+"\n"), 0o644))
		return
	}
	for _, line := range present {
		if !slices.Contains(promised, line) {
			t.Errorf("new; to promise it for good, run `go test ./compat -run Promises -add`: %s", line)
		}
	}
}

// secondNames are resolved by a function, so a command can be asked for them but cannot list them.
var secondNames = []string{"addr", "api-enable-cors"}

// commands gives an alias or a shorthand a line of its own, so that a new one changes no other.
func commands(cmd *cobra.Command) []string {
	path := cmd.CommandPath()
	lines := []string{"command " + path}
	for _, alias := range cmd.Aliases {
		lines = append(lines, fmt.Sprintf("command %s, also %s", path, alias))
	}
	cmd.LocalFlags().VisitAll(func(f *pflag.Flag) {
		lines = append(lines, fmt.Sprintf("flag %s --%s %s", path, f.Name, f.Value.Type()))
		if f.Shorthand != "" {
			lines = append(lines, fmt.Sprintf("flag %s --%s, also -%s", path, f.Name, f.Shorthand))
		}
	})
	for _, name := range secondNames {
		if f := cmd.Flag(name); f != nil {
			lines = append(lines, fmt.Sprintf("flag %s --%s, also --%s", path, f.Name, name))
		}
	}
	for _, sub := range cmd.Commands() {
		lines = append(lines, commands(sub)...)
	}
	return lines
}

func routes() (lines []string) {
	log, _ := logtest.NewNullLogger()
	handler := api.NewHandler(cluster.New(cluster.Config{Log: log}), api.Options{Log: log})
	for _, route := range handler.(interface{ Routes() []string }).Routes() {
		lines = append(lines, "route "+route)
	}
	return lines
}

var (
	sample     = regexp.MustCompile(`(?m)^(shoal_\w+)(\{.*\})? `)
	labelValue = regexp.MustCompile(`="[^"]*"`)
	metricType = regexp.MustCompile(`(?m)^# TYPE (shoal_\w+) (\w+)$`)
)

// metricsWithLabels records one of everything first, since a metric without samples is not shown.
func metricsWithLabels() (lines []string) {
	m := metrics.New(func() metrics.State { return metrics.State{} })
	m.Answered(http.MethodGet, "/info", http.StatusOK, 0)
	m.Scheduled("filter", 0)
	m.Refused("health")
	scrape := httptest.NewRecorder()
	m.Monitor(nil).ServeHTTP(scrape, httptest.NewRequest(http.MethodGet, "/metrics", nil))

	for _, found := range metricType.FindAllStringSubmatch(scrape.Body.String(), -1) {
		lines = append(lines, fmt.Sprintf("metric %s is a %s", found[1], found[2]))
	}
	for _, found := range sample.FindAllStringSubmatch(scrape.Body.String(), -1) {
		lines = append(lines, "metric "+found[1]+labelValue.ReplaceAllString(found[2], ""))
	}
	return slices.Compact(lines)
}
