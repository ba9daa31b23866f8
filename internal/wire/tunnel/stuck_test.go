package tunnel_test

import (
	"io"
	"testing"
	"time"
)

func TestTunnelEndsThoughAFinishedServerNeitherReadsNorHangsUp(t *testing.T) {
	inMemory(t, func(t *testing.T, client, server *duplex, done <-chan struct{}) {
		_, _ = io.WriteString(client, "input that is never read")
		sendLast(t, server, client, "output")
		_ = client.Close()
		if !endsWithin(done, time.Hour) {
			t.Error("the tunnel is open an hour after the output ended and the client left")
		}
	})
}
