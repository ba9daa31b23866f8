package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/google/go-cmp/cmp"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/observe/report"
)

// explainer is a manager with one answer. It passes on the body of the request.
func explainer(t *testing.T, status int, answer string) (host string, bodies <-chan string) {
	t.Setenv("DOCKER_TLS", "")
	t.Setenv("DOCKER_TLS_VERIFY", "")
	received := make(chan string, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Server", "Shoal/1")
		if r.URL.Path != "/_ping" {
			body, _ := io.ReadAll(r.Body)
			received <- string(body)
			w.WriteHeader(status)
			_, _ = io.WriteString(w, answer)
		}
	}))
	t.Cleanup(server.Close)
	return "tcp://" + server.Listener.Addr().String(), received
}

func TestExplainTakesVariablesOnlyForItsOwnFlags(t *testing.T) {
	host, bodies := explainer(t, http.StatusOK, `{"node":"n1"}`)
	t.Setenv("SHOAL_HOST", host)
	t.Setenv("SHOAL_FORMAT", "json")
	t.Setenv("SHOAL_LABEL", "zone=eu")
	t.Setenv("SHOAL_GPUS", "none")

	out := succeed(t, "explain", "--log-level", "debug", "-l", "a=b", "-h", "box", "-e", "KEY=secret", "busybox", "login",
		"-m", "secret")
	if got := gjson.Get(out, "node").Str; got != "n1" {
		t.Errorf("printed %s, want the report", out)
	}
	body := <-bodies
	got, want := gjson.Get(body, "[Image,Labels,HostConfig.DeviceRequests]").Raw, `["busybox",{"a":"b"},null]`
	if got != want || strings.Contains(body, "secret") {
		t.Errorf("sent %s, want %s and no secret", body, want)
	}
}

func TestExplainRefusesBadCommandLines(t *testing.T) {
	host, _ := explainer(t, http.StatusOK, `{}`)
	for line, want := range map[string]string{
		"":                        "either an IMAGE or --container",
		"--container web busybox": "either an IMAGE or --container",
		"--container web -m 1g":   "--memory describes a new container",
		"--format yaml busybox":   "want table or json",
	} {
		start(t, append([]string{"explain", "-H", host}, strings.Fields(line)...)...).wantFailure(t, want)
	}
}

func TestExplainShowsNoControlCharacters(t *testing.T) {
	const text = "a\x1b[2J\u009b\u202e\x7f\t\n\U000e0001z"
	x := report.Explanation{
		Image: text, Node: text, Strategy: text, GPUs: []string{text}, Notes: []string{text}, Reason: text,
		Trace: []report.Step{{Name: text}}, Moves: []report.Moving{{Things: []string{text}, From: text}},
		Nodes: []report.Verdict{
			{Node: text, LostOn: text, Scores: []report.Score{{Priority: text}}}, {Node: text, Refusal: text},
		},
	}
	document, err := json.Marshal(x)
	check(t, err)
	run := func(status int, answer, format string) string {
		host, _ := explainer(t, status, answer)
		p := start(t, "explain", "-H", host, "--format", format, "busybox")
		<-p.done
		said := p.stdout.String() + p.stderr.String()
		isUnsafe := func(r rune) bool { return r != '\n' && !unicode.IsGraphic(r) }
		if !strings.Contains(said, `a\u001b[2J`) || strings.ContainsFunc(said, isUnsafe) {
			t.Errorf("status %d as %s: said %q", status, format, said)
		}
		return said
	}
	run(http.StatusOK, string(document), "table")
	run(http.StatusBadRequest, text, "table")

	var printed report.Explanation
	check(t, json.Unmarshal([]byte(run(http.StatusOK, string(document), "json")), &printed))
	if diff := cmp.Diff(x, printed); diff != "" {
		t.Errorf("the JSON has lost its meaning (-want +got):\n%s", diff)
	}
}

func explanationText(x *report.Explanation, all bool) string {
	var text strings.Builder
	writeExplanation(&text, x, all)
	return text.String()
}

func TestExplanationTable(t *testing.T) {
	scored := func(node, lostOn string, soft, spread, count float64) report.Verdict {
		return report.Verdict{Node: node, LostOn: lostOn, Total: spread/2 + 10, Scores: []report.Score{
			{Priority: "soft", Tier: "soft expressions", Value: soft, Weight: 1},
			{Priority: "spread", Tier: "weighted sum", Value: spread, Weight: 0.5},
			{Priority: "image", Tier: "weighted sum", Value: 5, Weight: 2},
			{Priority: "fewest", Tier: "tie-break", Value: count, Weight: 1},
		}}
	}
	x := &report.Explanation{
		Container: "web", Image: "nginx", Strategy: "spread", Node: "n2", GPUs: []string{"0", "1"},
		Recorded: true, DecidedAt: time.Date(2026, 1, 2, 3, 4, 5, 0, time.Local), Examined: 9, Fitting: 3,
		Nodes: []report.Verdict{
			scored("n2", "", 100, 99.998, -2),
			scored("n1", "weighted sum", 100, 99.996, -1),
			scored("n4", "soft expressions", 0, 5, -1),
			{Node: "n3", Refusal: "has no GPU"},
		},
		Reason: "Decided by weighted sum: n2 scores higher than n1.",
		Notes:  []string{"An extender failed."},
		Trace:  []report.Step{{Name: "computing predicates", Seconds: 0.0000124}, {Name: "prioritizing", Seconds: 0.25}},
	}
	want := "web went to n2 with GPUs 0, 1 at 2026-01-02 03:04:05 " + x.DecidedAt.Format("MST") + ` (strategy spread).
Decided by weighted sum: n2 scores higher than n1.

NODE   soft  spread ×0.5  image ×2     SUM  fewest  LOST ON
n2    100.0       99.998       5.0  59.999    -2.0  -
n1    100.0       99.996       5.0  59.998    -1.0  weighted sum
n4      0.0        5.000       5.0  12.500    -1.0  soft expressions
n3    has no GPU

3 of 9 nodes fit. The record of the decision lists only 4.
Note: An extender failed.
Trace: computing predicates 12µs, prioritizing 250ms
`
	if diff := cmp.Diff(want, explanationText(x, false)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestExplanationOfATieByOnePriorityHasNoSumAndNoLosses(t *testing.T) {
	scores := []report.Score{{Priority: "spread", Tier: "weighted sum", Value: 99.5, Weight: 1}}
	x := &report.Explanation{Image: "nginx", Strategy: "spread", Node: "n1", Nodes: []report.Verdict{
		{Node: "n1", Scores: scores, Total: 99.5}, {Node: "n2", Scores: scores, Total: 99.5},
	}}
	const want = `nginx would go to n1 (strategy spread).

NODE  spread
n1      99.5
n2      99.5
`
	if diff := cmp.Diff(want, explanationText(x, false)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestExplanationSaysWhatWouldMove(t *testing.T) {
	x := &report.Explanation{Image: "nginx", Strategy: "spread", Node: "n1", Moves: []report.Moving{
		{Things: []string{"container db", "volume data"}, From: "n2", To: "n1", Bytes: 3 << 29},
		{Things: []string{"container new"}, From: "n3", To: "n1"},
	}}
	const want = `nginx would go to n1 (strategy spread).
First container db, volume data would move from n2: 1.5 GiB.
First container new would move from n3: 0 B.
`
	if got := explanationText(x, false); !strings.HasPrefix(got, want) {
		t.Errorf("got:\n%s\nwant it to begin with:\n%s", got, want)
	}
}

func TestExplanationOfHundredsOfNodes(t *testing.T) {
	x := &report.Explanation{Image: "nginx", Node: "fit0", Examined: 400, Fitting: 100}
	for i := range 100 {
		x.Nodes = append(x.Nodes, report.Verdict{Node: fmt.Sprint("fit", i), Scores: []report.Score{{Priority: "spread"}}})
	}
	for i := range 150 {
		x.Nodes = append(x.Nodes,
			report.Verdict{Node: fmt.Sprint("full", i), Refusal: fmt.Sprintf("lacks memory (want 1 GiB, most free %d MiB)", i)},
			report.Verdict{Node: fmt.Sprint("odd", i), Refusal: fmt.Sprint("objection ", i)})
	}
	brief := strings.Join(strings.Fields(explanationText(x, false)), " ")
	for _, want := range []string{
		"fit19 0.0 REFUSED", "150 lacks memory full0, full1, full2 1 objection",
		"131 other reasons", // 150 objections, less the 19 that have a row
		"100 of 400 nodes fit. --all",
	} {
		if !strings.Contains(brief, want) {
			t.Errorf("no %q in %s", want, brief)
		}
	}
	if lines := strings.Count(explanationText(x, true), "\n"); lines != 403 {
		t.Errorf("--all gave %d lines, want the outcome, a gap, a heading and 400 rows", lines)
	}
}
