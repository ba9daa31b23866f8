package rig

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/docker/docker/client"
)

// timeout bounds the wait for the head of an answer, so that a hang fails one test and not the run.
const timeout = 90 * time.Second

// A Client speaks to a manager or an engine. Its requests are written as
// "METHOD /path" or "METHOD /path BODY", with the verbs of fmt.
type Client struct {
	// Docker is the stock client.
	Docker *client.Client

	t         *testing.T
	transport *http.Transport
}

// Dial returns a client of a DOCKER_HOST, over TLS if config is not nil.
func Dial(t *testing.T, host string, config *tls.Config) *Client {
	t.Helper()
	network, address, _ := strings.Cut(host, "://")
	dial := new(net.Dialer).DialContext
	if config != nil {
		dial = (&tls.Dialer{Config: config}).DialContext
	}
	connect := func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx, network, address) }
	transport := &http.Transport{DialContext: connect, ResponseHeaderTimeout: timeout}
	docker, err := client.NewClientWithOpts(client.WithHost(host), client.WithAPIVersionNegotiation(),
		client.WithHTTPClient(&http.Client{Transport: transport}))
	Check(t, err)
	t.Cleanup(transport.CloseIdleConnections)
	return &Client{Docker: docker, t: t, transport: transport}
}

// In returns the client for use in a subtest.
func (c *Client) In(t *testing.T) *Client {
	return &Client{Docker: c.Docker, t: t, transport: c.transport}
}

// Request builds a request for Send.
func (c *Client) Request(format string, args ...any) *http.Request {
	method, rest, _ := strings.Cut(fmt.Sprintf(format, args...), " ")
	path, body, _ := strings.Cut(rest, " ")
	r, err := http.NewRequestWithContext(c.t.Context(), method, "http://localhost"+path, strings.NewReader(body))
	if err != nil {
		panic(fmt.Sprintf("rig: %v", err))
	}
	if body != "" {
		r.Header.Set("Content-Type", "application/json")
	}
	return r
}

// Call makes a request and reads the whole answer. Any goroutine may use it.
func (c *Client) Call(format string, args ...any) Answer {
	return c.Send(c.Request(format, args...))
}

// Send is Call for a request that the test has adjusted.
func (c *Client) Send(r *http.Request) Answer {
	response, err := c.transport.RoundTrip(r)
	if err != nil {
		return Answer{Body: err.Error(), t: c.t, request: r}
	}
	return (&Stream{response, c.t}).Rest()
}

// Open makes a request, and returns as soon as a 200 has come.
func (c *Client) Open(format string, args ...any) *Stream {
	c.t.Helper()
	response, err := c.transport.RoundTrip(c.Request(format, args...))
	Check(c.t, err)
	s := &Stream{response, c.t}
	if response.StatusCode != http.StatusOK {
		s.Rest().Is(http.StatusOK)
	}
	return s
}

// A Stream is an answer whose body is still to come. It ends with the test at the latest.
type Stream struct {
	response *http.Response
	t        *testing.T
}

// Next reads the next n bytes.
func (s *Stream) Next(n int) string {
	s.t.Helper()
	defer time.AfterFunc(timeout, s.Close).Stop()
	data := make([]byte, n)
	_, err := io.ReadFull(s.response.Body, data)
	Check(s.t, err)
	return string(data)
}

// Rest reads to the end. A stream that is cut gives an answer with status 0.
func (s *Stream) Rest() Answer {
	defer s.Close()
	defer time.AfterFunc(timeout, s.Close).Stop()
	body, err := io.ReadAll(s.response.Body)
	answer := Answer{
		Status: s.response.StatusCode, Header: s.response.Header, Body: string(body), t: s.t, request: s.response.Request,
	}
	if err != nil {
		answer.Status, answer.Body = 0, answer.Body+err.Error()
	}
	return answer
}

// Close hangs up.
func (s *Stream) Close() { _ = s.response.Body.Close() }
