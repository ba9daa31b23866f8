package rig

import (
	"net/http"
	"strings"
	"testing"

	"github.com/docker/docker/pkg/stdcopy"
	"github.com/tidwall/gjson"
)

// An Answer is a whole HTTP response. Without one, Status is 0 and Body says why.
type Answer struct {
	Status int
	Header http.Header
	Body   string

	t       *testing.T
	request *http.Request
}

func (a Answer) call() string { return a.request.Method + " " + a.request.URL.RequestURI() }

// Is ends the test unless the answer has the status.
func (a Answer) Is(status int) Answer {
	a.t.Helper()
	if a.Status != status {
		a.t.Fatalf("%s: status %d, want %d: %s", a.call(), a.Status, status, a.Body)
	}
	return a
}

// Refuses checks that the answer is an error in the engine's form, with the
// status, and with each of the texts in its message.
func (a Answer) Refuses(status int, texts ...string) {
	a.t.Helper()
	ok := a.Status == status && a.Header.Get("Content-Type") == "application/json" && a.Get("message") != ""
	for _, text := range texts {
		ok = ok && strings.Contains(a.Get("message"), text)
	}
	if !ok {
		a.t.Errorf("%s: got %d (%s) %s\nwant %d in JSON with %q",
			a.call(), a.Status, a.Header.Get("Content-Type"), a.Body, status, texts)
	}
}

// Get returns the value at a gjson path in the body.
func (a Answer) Get(path string) string { return gjson.Get(a.Body, path).String() }

// Has checks the value at a gjson path in the body.
func (a Answer) Has(path, want string) Answer {
	a.t.Helper()
	if got := a.Get(path); got != want {
		a.t.Errorf("%s: %s is %q, want %q", a.call(), path, got, want)
	}
	return a
}

// Stdout returns what a framed stream carries for stdout.
func (a Answer) Stdout() string {
	a.t.Helper()
	var stdout, stderr strings.Builder
	_, err := stdcopy.StdCopy(&stdout, &stderr, strings.NewReader(a.Body))
	Check(a.t, err)
	return stdout.String()
}
