// Package labtest gives tests a lab, or the reason why they cannot have one.
//
// It is apart from lab, which `shoal demo` links into the binary and so must not import testing.
package labtest

import (
	"os"
	"testing"

	"github.com/shoal-cluster/shoal/internal/testkit/lab"
)

// Start returns a lab that lasts as long as the test, and shows its logs if the test fails.
func Start(t testing.TB, specs ...lab.HostSpec) *lab.Lab {
	t.Helper()
	Require(t, specs...)
	l, err := lab.Start(t.Context(), specs...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		ShowLogsIfFailed(t, l)
		if err := l.Close(); err != nil {
			t.Error(err)
		}
	})
	return l
}

// Require ends the test unless a lab of such hosts can run. With -short none does.
func Require(t testing.TB, specs ...lab.HostSpec) {
	t.Helper()
	if testing.Short() {
		t.Skip("-short leaves out tests on real engines")
	}
	if err := lab.Check(specs...); err != nil {
		CannotRun(t, err)
	}
}

// CannotRun skips the test and says why. Under CI=true, where everything must run, it fails the test.
func CannotRun(t testing.TB, why error) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatalf("cannot run: %v", why)
	}
	t.Skipf("cannot run: %v", why)
}

// ShowLogsIfFailed adds the end of each of the lab's logs to the output of a test that has failed.
func ShowLogsIfFailed(t testing.TB, l *lab.Lab) {
	t.Helper()
	if !t.Failed() {
		return
	}
	logs, err := l.Logs()
	if err != nil {
		t.Error(err)
	}
	for _, log := range logs {
		t.Logf("%s ends:\n%s", log, lab.Tail(log, 15))
	}
}
