package access

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/shoal-cluster/shoal/internal/store"
)

func TestGrantDecidesItsHoldersRole(t *testing.T) {
	for readOnly, role := range map[bool]Role{true: Reader, false: Admin} {
		holder := holderOf(store.Grant{Name: "bob", ReadOnly: readOnly})
		got := CallerOf(WithCaller(httptest.NewRequest(http.MethodGet, "/info", nil), holder))
		if want := (Caller{Name: "context bob", Role: role, Listener: ContextPort}); got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
}
