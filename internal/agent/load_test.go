package agent

import (
	"testing"
	"testing/fstest"
)

func TestLoad(t *testing.T) {
	authority, client := newCluster()
	ask := func(engine *Engine, proc fstest.MapFS) (Load, error) {
		agent := startAgent(t, Config{Token: authority.Token(), Engine: engine})
		agent.meter.Proc = proc
		return client.Load(t.Context(), agent.id, agent.addr)
	}
	// Measuring never dials the engine.
	local, distant := must(ParseEngine("unix://"+t.TempDir()+"/e")), must(ParseEngine("tcp://engine.invalid:2375"))
	proc := fstest.MapFS{
		"stat":    {Data: []byte("cpu  1 0 0 1 0 0 0 0\n")},
		"meminfo": {Data: []byte("MemTotal: 4 kB\nMemAvailable: 1 kB\n")},
	}

	if got, err := ask(local, proc); err != nil || got != (Load{Memory: 0.75}) {
		t.Errorf("got %v, %v; want three quarters of the memory in use", got, err)
	}
	_, err := ask(local, fstest.MapFS{})
	wantError(t, err, "501")
	for _, engine := range []*Engine{distant, nil} {
		_, err = ask(engine, proc)
		wantError(t, err, "501")
	}
}
