package rig

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/shoal-cluster/shoal/internal/cli"
	"github.com/shoal-cluster/shoal/internal/testkit/lab"
)

// A Release is the shoal command as it was at an earlier commit.
type Release struct {
	binary string
	latest atomic.Pointer[os.Process]
}

// OwnProcess returns the present code as a Release, for a member that is to be sent signals.
// TestMain must call RunAsShoal.
func OwnProcess(t *testing.T) *Release {
	t.Helper()
	binary, err := os.Executable()
	Check(t, err)
	return &Release{binary: binary}
}

// RunAsShoal does not return if the test binary was started as a manager, an agent or its holder.
func RunAsShoal() {
	if len(os.Args) > 1 && (os.Args[1] == "manage" || os.Args[1] == "join" || os.Args[1] == "hold") {
		os.Exit(cli.Main())
	}
}

// Signal sends a signal to the process that was started last.
func (r *Release) Signal(signal os.Signal) error { return r.latest.Load().Signal(signal) }

// BuildRelease builds a commit from the repository's history, unless the tool cache has it
// already. It skips the test in a copy of the sources that does not come with the history.
func BuildRelease(t *testing.T, commit string) *Release {
	t.Helper()
	release := &Release{binary: lab.Tool("releases/shoal-" + commit)}
	if _, err := os.Stat(release.binary); err == nil {
		return release
	}
	root := filepath.Dir(runIn(t, ".", "go", "env", "GOMOD"))
	if _, err := os.Stat(filepath.Join(root, ".git")); errors.Is(err, fs.ErrNotExist) {
		t.Skipf("it needs commit %s, and these sources are not a git clone", commit)
	}
	if runIn(t, root, "git", "rev-parse", "--is-shallow-repository") == "true" {
		t.Skipf("it needs commit %s, and this clone is shallow: run `git fetch --unshallow`", commit)
	}

	// The binary is built beside its place, so that it appears there whole.
	Check(t, os.MkdirAll(filepath.Dir(release.binary), 0o755))
	work, err := os.MkdirTemp(filepath.Dir(release.binary), "building") //nolint:usetesting // see above
	Check(t, err)
	defer os.RemoveAll(work)
	runIn(t, root, "git", "archive", "--output", filepath.Join(work, "sources.tar"), commit)
	runIn(t, work, "tar", "-xf", "sources.tar")
	runIn(t, work, "go", "build", "-buildvcs=false", "-o", "shoal", ".")
	Check(t, os.Rename(filepath.Join(work, "shoal"), release.binary))
	return release
}

func runIn(t *testing.T, dir, name string, args ...string) string {
	t.Helper()
	var complaint strings.Builder
	cmd := exec.CommandContext(t.Context(), name, args...)
	cmd.Dir, cmd.Stderr = dir, &complaint
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v: %s", cmd, err, &complaint)
	}
	return strings.TrimSpace(string(out))
}

// Shoal starts a command of the release, in a process of its own.
func (r *Release) Shoal(t *testing.T, args ...string) *Process {
	return startProcess(t, func(ctx context.Context, args []string, stdout, stderr io.Writer) int {
		cmd := exec.CommandContext(ctx, r.binary, args...)
		cmd.Stdout, cmd.Stderr = stdout, stderr
		cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
		if err := cmd.Start(); err != nil {
			fmt.Fprintln(stderr, err)
			return -1
		}
		r.latest.Store(cmd.Process)
		_ = cmd.Wait() // the exit code tells
		return cmd.ProcessState.ExitCode()
	}, args)
}
