package ui

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
)

// echoManager answers each call with its method and path.
type echoManager struct{}

func (echoManager) Call(_ context.Context, method, path string, _ url.Values, _ any) (io.ReadCloser, error) {
	return io.NopCloser(strings.NewReader(method + " " + path)), nil
}

func TestTicketSignsOneBrowserIn(t *testing.T) {
	var tickets []string
	page := New(echoManager{}, func(ticket string) { tickets = append(tickets, ticket) })
	request := func(method, path, secret string, wantStatus int) string {
		t.Helper()
		r, w := httptest.NewRequest(method, path, nil), httptest.NewRecorder()
		r.Header.Set("Authorization", "Bearer "+secret)
		page.ServeHTTP(w, r)
		if w.Code != wantStatus {
			t.Errorf("%s %s: got status %d, want %d", method, path, w.Code, wantStatus)
		}
		return w.Body.String()
	}

	request(http.MethodGet, "/api/shoal/v1/status", tickets[0], http.StatusUnauthorized)
	token := request(http.MethodPost, "/session", tickets[0], http.StatusOK)
	request(http.MethodPost, "/session", tickets[0], http.StatusUnauthorized)
	request(http.MethodPost, "/session", tickets[1], http.StatusOK)

	if got := request(http.MethodGet, "/api/shoal/v1/status", token, http.StatusOK); got != "GET /shoal/v1/status" {
		t.Errorf("the manager got %q", got)
	}
	request(http.MethodGet, "/api/shoal/v1/store", token, http.StatusNotFound)
	request(http.MethodPost, "/api/shoal/v1/status", token, http.StatusMethodNotAllowed)
}
