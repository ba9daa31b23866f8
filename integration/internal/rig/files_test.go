package rig

import (
	"errors"
	"io/fs"
	"os"
	"testing"

	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
)

func TestFilesLastAsLongAsTheirTest(t *testing.T) {
	var root string
	checkNoRoot := func(t *testing.T) {
		t.Helper()
		if _, err := os.Stat(root); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("looking for the root folder gave %v", err)
		}
	}
	t.Run("use", func(t *testing.T) {
		e := NewEngine(t, simengine.Options{})
		root = e.Root
		c := e.Direct()
		id := c.Run("--name web")
		checkNoRoot(t)

		c.WriteFile(id, "/etc/app/conf", "own")
		c.WriteVolumeFile("data", "a/b", "shared")
		if own, shared := c.ReadFile(id, "/etc/app/conf"), c.ReadVolumeFile("data", "a/b"); own+shared != "ownshared" {
			t.Errorf("read %q and %q", own, shared)
		}
	})
	checkNoRoot(t)
}
