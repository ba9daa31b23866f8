package chaos

import (
	"context"
	"net"
	"net/http"
	"sync"

	"github.com/shoal-cluster/shoal/internal/testkit/lab"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
)

// simulatedEngine serves at a bare host's socket, from this process.
type simulatedEngine struct {
	sim     *simengine.Engine
	socket  string
	server  *http.Server
	serving sync.WaitGroup
}

func newSimulatedEngine(on *lab.Host) *simulatedEngine {
	// The host's own folder goes with the lab, and the agent is sure to see it.
	return &simulatedEngine{sim: simengine.New(simengine.Options{Name: on.Name, Root: on.Dir}), socket: on.Socket()}
}

func (e *simulatedEngine) Boot(context.Context) error {
	e.server = &http.Server{Handler: e.sim}
	listener, err := net.Listen("unix", e.socket)
	if err == nil {
		e.serving.Go(func() { _ = e.server.Serve(listener) }) // until Crash
	}
	return err
}

func (e *simulatedEngine) Crash() {
	_ = e.server.Close() // fails only for a socket that has gone already
	e.serving.Wait()
	e.sim.Restart()
}

func (e *simulatedEngine) PauseEngine(context.Context) error {
	e.sim.Hang()
	return nil
}

func (e *simulatedEngine) ResumeEngine(context.Context) error {
	e.sim.Resume()
	return nil
}

func (e *simulatedEngine) close() error {
	e.Crash()
	e.sim.Close()
	return nil
}
