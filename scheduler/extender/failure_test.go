package extender_test

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/shoal-cluster/shoal/scheduler"
	"github.com/shoal-cluster/shoal/scheduler/extender"
	"github.com/shoal-cluster/shoal/scheduler/internal/nodetest"
	"github.com/shoal-cluster/shoal/scheduler/node"
)

// shortTimeout is only for calls that never end, so that a slow machine changes no outcome.
const shortTimeout = 20 * time.Millisecond

func TestFailingExtender(t *testing.T) {
	elsewhere := newFakeExtender(t, passingAllBut(), says("[]"))
	for _, tc := range []struct {
		name    string
		answer  answer
		timeout time.Duration
		cause   string
	}{
		{name: "silent", answer: hangs, timeout: shortTimeout, cause: "no answer within 20ms"},
		{
			name: "stalls half way", timeout: shortTimeout, cause: "no answer within 20ms",
			answer: func(w http.ResponseWriter, r *http.Request, _ []string) {
				w.Write([]byte("["))
				_ = http.NewResponseController(w).Flush()
				<-r.Context().Done()
			},
		},
		{
			name:   "hangs up",
			answer: func(http.ResponseWriter, *http.Request, []string) { panic(http.ErrAbortHandler) },
			cause:  "EOF",
		},
		{name: "status", cause: "answered with status 500", answer: func(w http.ResponseWriter, _ *http.Request, _ []string) {
			http.Error(w, "secret", http.StatusInternalServerError)
		}},
		{
			name: "redirect", cause: "answered with status 307",
			answer: func(w http.ResponseWriter, r *http.Request, _ []string) {
				http.Redirect(w, r, elsewhere.URL+r.URL.Path, http.StatusTemporaryRedirect)
			},
		},
		{name: "empty", answer: says(""), cause: "cannot read the answer"},
		{name: "not JSON", answer: says("\x1b[2J<html>"), cause: "cannot read the answer"},
		{
			name:   "an endless number",
			answer: says(`[{"Score": ` + strings.Repeat("9", 5000) + `}]`),
			cause:  "cannot read the answer",
		},
		{
			name: "an endless body", timeout: time.Minute, cause: "is longer than 4 MiB",
			answer: func(w http.ResponseWriter, _ *http.Request, _ []string) {
				for chunk := []byte(`"`); ; chunk = []byte(strings.Repeat("x", 64<<10)) {
					if _, err := w.Write(chunk); err != nil {
						return
					}
				}
			},
		},
	} {
		t.Run(tc.name, func(t *testing.T) {
			f := newFakeExtender(t, tc.answer, tc.answer)
			check := func(message, start string) {
				t.Helper()
				if !strings.HasPrefix(message, f.name()+start) || !strings.Contains(message, tc.cause) ||
					strings.Contains(message, "secret") || strings.Contains(message, "\x1b") || len(message) > 400 {
					t.Errorf("got %.500q, want a short and clean %q", message, f.name()+start+"…"+tc.cause)
				}
			}
			schedule := func(e extender.Config) (*scheduler.Decision, error) {
				e.URLPrefix, e.HTTPTimeout = f.URL+"?token=secret", tc.timeout
				return extendedBy(t, e).Schedule(t.Context(), &node.Request{}, nodetest.Nodes(2))
			}

			_, err := schedule(extender.Config{FilterVerb: "filter"})
			if _, refusal := errors.AsType[*scheduler.FitError](err); err == nil || refusal {
				t.Fatalf("got %v, want a failure", err)
			}
			check(err.Error(), ": ")

			for start, e := range map[string]extender.Config{
				" was ignored: ":    {FilterVerb: "filter", PrioritizeVerb: "prioritize", Ignorable: true},
				" gave no scores: ": {PrioritizeVerb: "prioritize"},
			} {
				d, err := schedule(e)
				if err != nil || d.Fitting != 2 || len(d.Warnings) != 1 {
					t.Fatalf("got %+v and %v, want both nodes scored and one warning", d, err)
				}
				check(d.Warnings[0], start)
			}
		})
	}
	elsewhere.checkCalls(t)
}

func TestExtenderThatReportsAnError(t *testing.T) {
	f := newFakeExtender(t, says(`{"NodeNames": ["n1"], "error": "no\ndatabase\u001b"}`), nil)
	_, err := extendedBy(t, f.settings()).Schedule(t.Context(), &node.Request{}, nodetest.Nodes(2))
	if want := f.name() + ": no database"; err == nil || err.Error() != want {
		t.Errorf("got %v, want %s", err, want)
	}
}

func TestExtenderThatIsDown(t *testing.T) {
	live, dead := newFakeExtender(t, passingAllBut("n1"), nil), newFakeExtender(t, passingAllBut(), nil)
	dead.Close()
	e := dead.settings()
	_, err := extendedBy(t, e, live.settings()).Schedule(t.Context(), &node.Request{}, nodetest.Nodes(2))
	if err == nil || !strings.HasPrefix(err.Error(), dead.name()) {
		t.Errorf("got %v, want a failure of %s", err, dead.name())
	}
	e.Ignorable = true
	if got := winner(extendedBy(t, e, live.settings()), &node.Request{}, nodetest.Nodes(2)); got != "n2" {
		t.Errorf("chose %q, want n2, which the other extender passed", got)
	}
}

// Each call that hangs leaves one warning, so the warnings count the timeouts.
func TestTimeoutIsPaidOnce(t *testing.T) {
	for name, e := range map[string]extender.Config{
		"filter":     {FilterVerb: "filter", PrioritizeVerb: "prioritize", Ignorable: true},
		"prioritize": {PrioritizeVerb: "prioritize"},
	} {
		t.Run(name, func(t *testing.T) {
			e.URLPrefix, e.HTTPTimeout = newFakeExtender(t, hangs, hangs).URL, shortTimeout
			live, nodes := newFakeExtender(t, passingAllBut(), nil), nodetest.Nodes(4)
			a := &attempt{scheduler: extendedBy(t, e, live.settings())}
			consult(t, a, nodes[:2])
			consult(t, a, nodes[2:])
			if d := conclude(t, a, nodes[2:]); len(d.Warnings) != 1 {
				t.Errorf("the warnings are %q, want one", d.Warnings)
			}
			live.checkCalls(t, "filter n1 n2", "filter n3 n4")
		})
	}
}

func TestFailedConsultationPassesNoNode(t *testing.T) {
	down := newFakeExtender(t, says(`{"Error": "down"}`), nil)
	a, nodes := &attempt{scheduler: extendedBy(t, down.settings())}, nodetest.Nodes(2)
	for range 2 {
		if _, err := a.Decide(&node.Request{}, nodes); !errors.Is(err, scheduler.ErrMustConsult) {
			t.Fatalf("got %v, want ErrMustConsult", err)
		}
		if a.Consult(t.Context()) == nil {
			t.Fatal("the consultation succeeded")
		}
	}
}

func TestCallerThatGivesUpEndsTheConsultation(t *testing.T) {
	tests := []extender.Config{
		{FilterVerb: "filter"}, {FilterVerb: "filter", Ignorable: true}, {PrioritizeVerb: "prioritize"},
	}
	for _, e := range tests {
		ctx, cancel := context.WithCancel(t.Context())
		giveUp := func(w http.ResponseWriter, r *http.Request, offered []string) {
			cancel()
			hangs(w, r, offered)
		}
		e.URLPrefix, e.HTTPTimeout = newFakeExtender(t, giveUp, giveUp).URL, time.Hour
		if _, err := extendedBy(t, e).Schedule(ctx, &node.Request{}, nodetest.Nodes(2)); !errors.Is(err, context.Canceled) {
			t.Errorf("%+v: got %v, want context.Canceled", e, err)
		}
	}
}
