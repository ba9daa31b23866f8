//go:build unix

package cli

import (
	"os"
	"strings"
	"syscall"
	"testing"
)

// If the signal is not caught, it ends the test binary.
func TestManagerSurvivesAHangup(t *testing.T) {
	dir := newDir(t)
	manager, dockerHost := startManager(t, manage(dir))
	if err := syscall.Kill(os.Getpid(), syscall.SIGHUP); err != nil {
		t.Fatal(err)
	}
	if status := succeed(t, "status", "-H", dockerHost); !strings.Contains(status, "Nodes") {
		t.Errorf("status after SIGHUP: %s", status)
	}
	manager.stop(t)
}
