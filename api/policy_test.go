package api

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	logtest "github.com/sirupsen/logrus/hooks/test"

	"github.com/shoal-cluster/shoal/internal/manager/access"
	"github.com/shoal-cluster/shoal/internal/manager/peers"
	"github.com/shoal-cluster/shoal/internal/store/raftlog"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/trail"
)

// fakeLeadership is that of the manager m1. Unless self is set, there is no primary.
type fakeLeadership struct {
	self      bool
	notJoined error
}

func (*fakeLeadership) ManagerID() string                { return "m1" }
func (l *fakeLeadership) CheckJoined() error             { return l.notJoined }
func (*fakeLeadership) AwaitReady(context.Context) error { return nil }
func (*fakeLeadership) NoQuorum() error                  { return fault.Unavailable("no quorum") }

func (l *fakeLeadership) AwaitPrimary(context.Context, time.Duration) (id string, self bool) {
	if l.self {
		return "m1", true
	}
	return "", false
}

var (
	anAdmin    = access.Caller{Name: "uid 0", Role: access.Admin}
	aReader    = access.Caller{Name: "context bob", Role: access.Reader, Listener: access.ContextPort}
	viaReplica = access.Caller{Name: "uid 7", Role: access.Admin, Listener: access.PeerPort, Hops: 1}
)

// outcome is what came of one request.
type outcome struct {
	*httptest.ResponseRecorder
	handled, audited int
}

// apply serves a request under a policy, at a manager that could have peers.
func apply(l fakeLeadership, p policy, caller access.Caller, handle handler) outcome {
	log, logged := logtest.NewNullLogger()
	s := idleServer(Options{Log: log, Peers: &peers.Link{}})
	s.leadership = &l
	s.absence.confirm = func(context.Context) error {
		if l.self {
			return nil
		}
		return raftlog.ErrNotPrimary
	}
	s.absence.lookForContainer = func(context.Context, string) error { return nil }

	got := outcome{ResponseRecorder: httptest.NewRecorder()}
	counted := func(w http.ResponseWriter, r *request) error {
		got.handled++
		return handle(w, r)
	}
	r := httptest.NewRequest(http.MethodPost, "/x?details=1", nil)
	s.serve(got.ResponseRecorder, &request{
		Request: r, caller: caller, params: r.URL.Query(), route: &route{post, "/x", counted, p},
	})
	for _, entry := range logged.AllEntries() {
		if entry.Message == "Audit" && entry.Data["client"] == caller.Name {
			got.audited++
		}
	}
	return got
}

func TestPolicyDecidesWhoIsServedAndWhatIsAudited(t *testing.T) {
	primary, alone := fakeLeadership{self: true}, fakeLeadership{}
	joining := fakeLeadership{self: true, notJoined: fault.Unavailable("not joined")}
	for _, tc := range []struct {
		name                     string
		manager                  fakeLeadership
		policy                   policy
		caller                   access.Caller
		status, handled, audited int
	}{
		{"a read", primary, read, aReader, 200, 1, 0},
		{"a change", primary, change, anAdmin, 200, 1, 1},
		{"a forwarded change", primary, change, viaReplica, 200, 1, 1},
		{"a reader's change", primary, change, aReader, 403, 0, 1},
		{"a reader's look at secret details", primary, logStream, aReader, 403, 0, 0},
		{"an admin's look at secret details", primary, logStream, anAdmin, 200, 1, 0},
		{"a caller without a role", primary, local, access.Caller{}, 403, 0, 0},
		{"a read without a quorum", alone, read, anAdmin, 200, 1, 0},
		{"a stop without a quorum", alone, containerChange, anAdmin, 200, 1, 1},
		{"a change without a quorum", alone, change, anAdmin, 503, 0, 1},
		{"a change that is sent back", alone, change, viaReplica, 503, 0, 0},
		{"a read before joining", joining, read, anAdmin, 503, 0, 0},
		{"a ping before joining", joining, local, anAdmin, 200, 1, 0},
	} {
		got := apply(tc.manager, tc.policy, tc.caller, func(http.ResponseWriter, *request) error { return nil })
		if got.Code != tc.status || got.handled != tc.handled || got.audited != tc.audited {
			t.Errorf("%s: got status %d, handled %d and audited %d, want %d, %d and %d",
				tc.name, got.Code, got.handled, got.audited, tc.status, tc.handled, tc.audited)
		}
	}
}

func TestAfterAHandOverOnlyWhatIsSafeIsServedAgain(t *testing.T) {
	for _, tc := range []struct {
		policy          policy
		changed         bool
		status, handled int
	}{
		{change, false, 200, 2},
		{change, true, 503, 1},
		{change.with(repeatable), true, 200, 2},
	} {
		deposed := false
		got := apply(fakeLeadership{self: true}, tc.policy, anAdmin, func(_ http.ResponseWriter, r *request) error {
			if deposed {
				return nil
			}
			if deposed = true; tc.changed {
				trail.Store(r.Context())
			}
			return raftlog.ErrNotPrimary
		})
		if got.Code != tc.status || got.handled != tc.handled {
			t.Errorf("%+v: got status %d after %d attempts", tc, got.Code, got.handled)
		}
	}
}

func TestNotFoundNeedsProof(t *testing.T) {
	for _, tc := range []struct {
		primary bool
		policy  policy
		status  int
	}{
		{true, read, 404},
		{false, read, 503},
		{false, containerRead, 404},
		{false, execUse, 404},
	} {
		if got := apply(fakeLeadership{self: tc.primary}, tc.policy, anAdmin, refuse(errNoRoute)); got.Code != tc.status {
			t.Errorf("%+v: got status %d", tc, got.Code)
		}
	}
}

func TestSecretsAreHiddenFromReadersAlone(t *testing.T) {
	for name, handle := range map[string]handler{
		"a success": func(w http.ResponseWriter, _ *request) error {
			return writeJSON(w, http.StatusOK, `{"Options":{"o":"hunter2"}}`, nil)
		},
		"a malformed success": func(w http.ResponseWriter, _ *request) error {
			return writeJSON(w, http.StatusOK, `{"Options":{"o":"hunter2`, nil)
		},
		"an error": refuse(fault.Invalid("error while mounting volume: password=hunter2")),
	} {
		for caller, shown := range map[access.Caller]bool{anAdmin: true, aReader: false} {
			got := apply(fakeLeadership{self: true}, read.hiding(volumeSecrets), caller, handle)
			if strings.Contains(got.Body.String(), "hunter2") != shown || got.Body.Len() == 0 {
				t.Errorf("%s: %s got %s", name, caller.Name, got.Body)
			}
		}
	}
}
