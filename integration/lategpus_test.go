package integration

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
)

// It changes PATH, so it does not run beside others.
func TestGPUsAreOfferedOnceTheirDriverLoads(t *testing.T) {
	skipIfShort(t)
	dir := t.TempDir()
	t.Setenv("PATH", dir)
	script := "#!/bin/sh\n[ -e " + dir + "/loaded ] && echo '0, GPU-a, Disabled'"
	rig.Check(t, os.WriteFile(filepath.Join(dir, "nvidia-smi"), []byte(script), 0o700))
	c := rig.NewGossipCluster(t, 1)
	c.TryCreate("--gpus 1").Is(503)

	rig.Check(t, os.WriteFile(filepath.Join(dir, "loaded"), nil, 0o600))
	await.Equal(t, "the node that would be chosen", "n1", func() string { return c.Explain("--gpus 1").Get("node") })
	c.Run("--gpus 1")
}
