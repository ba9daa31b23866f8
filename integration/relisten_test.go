package integration

import (
	"os/exec"
	"sync"
	"testing"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
)

func TestEngineListensAgainWhileProcessesStart(t *testing.T) {
	t.Parallel()
	e := rig.NewEngine(t, simengine.Options{})
	var starts sync.WaitGroup
	t.Cleanup(starts.Wait)
	starts.Go(func() {
		for t.Context().Err() == nil {
			_ = exec.CommandContext(t.Context(), "true").Run() // only its start matters
		}
	})
	for range 2000 {
		e.StopListening()
		e.Listen()
	}
}
