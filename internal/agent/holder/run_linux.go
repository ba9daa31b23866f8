package holder

import (
	"context"
	"fmt"
	"net"
	"os"
	"time"

	"github.com/shoal-cluster/shoal/internal/wire/pace"
)

// checkInterval is how often a holder looks whether an agent could still find it.
const checkInterval = time.Second

// Run is the holder's process, as a Link starts it. It returns when an agent leaves it with nothing, when its socket is
// no longer at path, or when ctx ends.
func Run(ctx context.Context, path string) error {
	inherited := os.NewFile(listenerFD, path)
	listener, err := net.FileListener(inherited)
	if err != nil {
		return fmt.Errorf("only an agent can start a holder: %w", err)
	}
	_ = inherited.Close()
	_ = os.WriteFile("/proc/self/comm", []byte("shoal-holder"), 0) // Otherwise top would call it "exe".
	own, err := os.Stat(path)
	if err != nil {
		return err
	}

	ctx, end := context.WithCancel(ctx)
	defer end()
	go func() {
		defer end()
		serve(listener)
	}()
	pace.Until(ctx, checkInterval, func() bool {
		present, err := os.Stat(path)
		return os.IsNotExist(err) || err == nil && !os.SameFile(own, present)
	})
	return nil
}

// serve takes one agent at a time, so that it has read all that one has sent before it tells the next.
func serve(listener net.Listener) {
	for held := (descriptors{}); ; {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		if agent, ok := conn.(*net.UnixConn); ok {
			if held.sendAll(agent) == nil {
				_ = send(agent, done, "", noFD)
			}
			_ = held.receiveAll(agent) // Even an agent that has gone may have sent something.
		}
		_ = conn.Close()
		if len(held) == 0 {
			return
		}
	}
}
