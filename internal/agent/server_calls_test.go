package agent

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"testing"
	"time"
)

func sendCreate(conn net.Conn, query string) {
	must(fmt.Fprintf(conn, "POST /v1.51/containers/create?%s HTTP/1.1\r\nHost: engine\r\nContent-Length: 2\r\n\r\n{}", query))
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
	agent := startAgent(t, Config{Token: authority.Token(), Engine: startCreator(t, func() { close(arrived); <-finish })})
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
