package rig

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/shoal-cluster/shoal/internal/lab"
	"github.com/shoal-cluster/shoal/internal/lab/labtest"
)

// A Release is the shoal command as it was at an earlier commit.
type Release struct{ binary string }

// BuildRelease builds a commit from the repository's history, unless the tool cache has it
// already. A copy of the sources without that history cannot run the test.
func BuildRelease(t *testing.T, commit string) *Release {
	t.Helper()
	release := &Release{lab.Tool("releases/shoal-" + commit)}
	if _, err := os.Stat(release.binary); err == nil {
		return release
	}
	root, err := runIn(t, ".", "git", "rev-parse", "--show-toplevel")
	if err == nil {
		_, err = runIn(t, root, "git", "cat-file", "-e", commit+"^{commit}")
	}
	if err != nil {
		labtest.CannotRun(t, fmt.Errorf("it needs commit %s, so use a full clone, or `git fetch --unshallow`: %w", commit, err))
	}

	// The binary is built beside its place, so that it appears there whole.
	Check(t, os.MkdirAll(filepath.Dir(release.binary), 0o755))
	work, err := os.MkdirTemp(filepath.Dir(release.binary), "building") //nolint:usetesting // see above
	Check(t, err)
	defer os.RemoveAll(work)
	for _, step := range [][]string{
		{"git", "-C", root, "archive", "--output", filepath.Join(work, "sources.tar"), commit},
		{"tar", "-xf", "sources.tar"},
		{"go", "build", "-buildvcs=false", "-o", "shoal", "."},
	} {
		_, err := runIn(t, work, step[0], step[1:]...)
		Check(t, err)
	}
	Check(t, os.Rename(filepath.Join(work, "shoal"), release.binary))
	return release
}

func runIn(t *testing.T, dir, name string, args ...string) (string, error) {
	var complaint strings.Builder
	cmd := exec.CommandContext(t.Context(), name, args...)
	cmd.Dir, cmd.Stderr = dir, &complaint
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w: %s", cmd, err, &complaint)
	}
	return strings.TrimSpace(string(out)), nil
}

// Shoal starts a command of the release, in a process of its own.
func (r *Release) Shoal(t *testing.T, args ...string) *Process {
	return startProcess(t, func(ctx context.Context, args []string, stdout, stderr io.Writer) int {
		cmd := exec.CommandContext(ctx, r.binary, args...)
		cmd.Stdout, cmd.Stderr = stdout, stderr
		cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
		if err := cmd.Run(); cmd.ProcessState == nil {
			fmt.Fprintln(stderr, err)
		}
		return cmd.ProcessState.ExitCode()
	}, args)
}
