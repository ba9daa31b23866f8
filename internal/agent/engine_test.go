package agent

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"runtime"
	"testing"
	"testing/synctest"
	"time"
)

func sendCreate(conn net.Conn, query string) {
	const format = "POST /v1.51/containers/create?%s HTTP/1.1\r\nHost: engine\r\nContent-Length: 2\r\n\r\n{}"
	must(fmt.Fprintf(conn, format, query))
}

// startCreator starts an engine that calls create for each request, and then answers it.
func startCreator(t *testing.T, create func()) *Engine {
	return startEngine(t, "unix", func(conn net.Conn) {
		for requests := bufio.NewReader(conn); ; {
			request, err := http.ReadRequest(requests)
			if err != nil {
				return
			}
			_ = request.Body.Close()
			create()
			_, _ = io.WriteString(conn, "HTTP/1.1 201 Created\r\nContent-Length: 0\r\n\r\n")
		}
	})
}

func TestOnlyTheLastPermitLetsACreateThrough(t *testing.T) {
	authority, client := newCluster()
	created := make(chan struct{}, 8)
	agent := startAgent(t, Config{Token: authority.Token(), Engine: startCreator(t, func() { created <- struct{}{} })})
	expect := func(conn net.Conn, query string, want int) {
		t.Helper()
		sendCreate(conn, query)
		response := must(http.ReadResponse(bufio.NewReader(conn), nil))
		defer response.Body.Close()
		if response.StatusCode != want {
			t.Errorf("status for %s = %d, want %d", query, response.StatusCode, want)
		}
	}
	earlier, conn := must(client.TakePermit(t.Context(), agent.id, agent.addr)), dialEngine(t, client, agent)
	expect(conn, "_permit="+earlier+"&name=a", http.StatusCreated)
	last := must(client.TakePermit(t.Context(), agent.id, agent.addr))
	expect(conn, "_permit="+earlier+"&name=b", StatusRevoked)

	conn = dialEngine(t, client, agent)
	expect(conn, "_permit="+last+"&name=c", http.StatusCreated)
	expect(conn, "name=of-an-older-manager", http.StatusCreated)
	if len(created) != 3 {
		t.Errorf("the engine got %d creates, want 3", len(created))
	}
}

func TestPermitWaitsForACreateWhoseManagerHasGone(t *testing.T) {
	authority, client := newCluster()
	arrived, finish := make(chan struct{}), make(chan struct{})
	engine := startCreator(t, func() { close(arrived); <-finish })
	agent := startAgent(t, Config{Token: authority.Token(), Engine: engine})
	conn := dialEngine(t, client, agent)
	sendCreate(conn, "_permit="+must(client.TakePermit(t.Context(), agent.id, agent.addr)))
	<-arrived
	_ = conn.Close()

	impatient, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	_, err := client.TakePermit(impatient, agent.id, agent.addr)
	wantError(t, err, "")
	close(finish)
	must(client.TakePermit(t.Context(), agent.id, agent.addr))
}

func TestWhatADrainAndAPermitWaitFor(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1)) // With more, the race detector can crash in a bubble's timers.
	synctest.Test(t, func(t *testing.T) {
		server := Server{calls: engineCalls{unanswered: map[net.Conn]time.Time{}}}
		calls, conn := &server.calls, new(engineConn)
		expectWait := func(what string, want time.Duration, wait func(context.Context)) {
			t.Helper()
			ctx, cancel := context.WithTimeout(t.Context(), 2*longestCreate)
			defer cancel()
			began := time.Now()
			if wait(ctx); time.Since(began) != want {
				t.Errorf("%s waited for %s, want %s", what, time.Since(began), want)
			}
		}
		var permit string
		takePermit := func(ctx context.Context) { permit = calls.newPermit(ctx) }

		calls.begin(conn, "")
		expectWait("a permit, during an ordinary call,", 0, takePermit)
		time.AfterFunc(time.Second-time.Millisecond, func() { calls.end(conn) })
		expectWait("a drain, during an ordinary call,", time.Second, server.Drain)

		calls.begin(conn, permit)
		calls.begin(conn, "") // This is the rest of the create's body.
		expectWait("a permit, during a create that hangs,", longestCreate, takePermit)
		calls.end(conn)

		if calls.begin(conn, "revoked") {
			t.Error("a create with another permit is let through")
		}
		expectWait("a permit, after a refused create,", 0, takePermit)
	})
}
