package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sync"
	"testing"
)

// checkout is the module's root, as seen from where tests run.
const checkout = ".."

// buildDir holds the binary under test.
var buildDir string

func TestMain(m *testing.M) {
	var err error
	if buildDir, err = os.MkdirTemp("", "shoal-e2e-"); err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
	status := m.Run()
	for _, err := range []error{closeSharedCluster(), os.RemoveAll(buildDir)} {
		if err != nil {
			fmt.Println(err)
			status = 1
		}
	}
	os.Exit(status)
}

// shoal returns the path of the binary under test. It has the race detector if the tests do.
func shoal(t testing.TB) string {
	t.Helper()
	path, err := buildShoal()
	check(t, err)
	return path
}

var buildShoal = sync.OnceValues(func() (string, error) {
	path := filepath.Join(buildDir, "shoal")
	info, _ := debug.ReadBuildInfo()
	race := slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	build := []string{"build", fmt.Sprintf("-race=%t", race), "-o", path}
	if mode := testing.CoverMode(); mode != "" {
		build = append(build, "-covermode", mode)
	}
	if out, err := exec.Command("go", append(build, checkout)...).CombinedOutput(); err != nil {
		return "", fmt.Errorf("build shoal: %w\n%s", err, out)
	}
	return path, nil
})
