package agent

import (
	"net"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/shoal-cluster/shoal/internal/agent/hostpath"
)

func TestLookUpPaths(t *testing.T) {
	authority, client := newCluster()
	dir := t.TempDir()
	file := filepath.Join(dir, "file")
	if err := os.WriteFile(file, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	paths := []string{file, dir + "/no/such", file + "/below", "relative"}
	agent := startAgent(t, Config{Token: authority.Token(), Engine: startEngine(t, "unix", func(net.Conn) {})})

	for engineRoot, want := range map[string][]hostpath.State{
		dir:             {{Known: true}, {Known: true, Missing: 2}, {Known: true, Missing: 1}, {}},
		dir + "/unseen": make([]hostpath.State, len(paths)), // as from inside a container
	} {
		question := PathsQuestion{EngineRoot: engineRoot, Paths: paths}
		got := must(client.LookUpPaths(t.Context(), agent.id, agent.addr, question))
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("with the engine's data in %s (-want +got):\n%s", engineRoot, diff)
		}
	}
}
