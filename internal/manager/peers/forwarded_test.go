package peers

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/shoal-cluster/shoal/internal/manager/access"
)

func TestCallerSurvivesEachHop(t *testing.T) {
	client := access.Caller{
		Name: "certificate CN=Zoë+x\n 7", Role: access.Reader, Listener: access.ContextPort, Machine: "remote",
	}
	r, caller := httptest.NewRequest(http.MethodGet, "/info", nil), client
	for hops := 1; hops <= 3; hops++ {
		Address(r, "m2", caller)
		caller = takeCaller(r.Header)
		want := access.Caller{
			Name: client.Name, Role: access.Admin, Listener: access.PeerPort, Machine: client.Machine, Hops: hops,
		}
		if caller != want {
			t.Errorf("got %+v, want %+v", caller, want)
		}
		if len(r.Header) > 0 {
			t.Errorf("an engine would get the headers %v", r.Header)
		}
	}
}

func TestClientCannotSpeakForAnother(t *testing.T) {
	r := httptest.NewRequest(http.MethodGet, "/info", nil)
	Address(r, "m2", access.Caller{Name: "uid 0", Machine: "m1"})
	want := access.Caller{Name: "address 192.0.2.1", Role: access.Admin, Listener: access.APISocket}
	if got := access.CallerOf(r); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
