package e2e

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/lab"
)

// An exchange is an answer whose headers have arrived, and the connection that it came on.
type exchange struct {
	*http.Response
	t    testing.TB
	conn *net.UnixConn
}

// upgrade asks for a raw stream as the CLI does.
var upgrade = http.Header{"Connection": {"Upgrade"}, "Upgrade": {"tcp"}}

// call sends what the CLI cannot, to an endpoint on a unix socket. After a 101, Body is the raw stream.
func (d *client) call(method, path, body string, header http.Header) *exchange {
	d.t.Helper()
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: strings.TrimPrefix(d.host, "unix://")})
	check(d.t, err)
	d.t.Cleanup(func() { conn.Close() })
	check(d.t, conn.SetDeadline(time.Now().Add(commandTimeout)))

	req, err := http.NewRequest(method, "http://docker"+path, strings.NewReader(body))
	check(d.t, err)
	if header != nil {
		req.Header = header.Clone()
	}
	if body != "" {
		req.Header.Set("Content-Type", "application/json")
	}
	check(d.t, req.Write(conn))
	stream := bufio.NewReader(conn)
	resp, err := http.ReadResponse(stream, req)
	check(d.t, err)
	if resp.StatusCode == http.StatusSwitchingProtocols {
		resp.Body = io.NopCloser(stream)
	}
	return &exchange{resp, d.t, conn}
}

func (e *exchange) send(data string) {
	e.t.Helper()
	_, err := io.WriteString(e.conn, data)
	check(e.t, err)
}

// read returns the next n bytes of the body.
func (e *exchange) read(n int) string {
	e.t.Helper()
	data := make([]byte, n)
	_, err := io.ReadFull(e.Body, data)
	check(e.t, err)
	return string(data)
}

// An answer is the part of a response that must be the same from a manager as from an engine.
type answer struct {
	Status                     int
	ContentType, Upgrade, Body string
}

// finish reads the body to its end.
func (e *exchange) finish() answer {
	e.t.Helper()
	body, err := io.ReadAll(e.Body)
	check(e.t, err)
	return answer{e.StatusCode, e.Header.Get("Content-Type"), e.Header.Get("Upgrade"), string(body)}
}

// webClient makes a new connection from a machine for each request.
func webClient(from *lab.Machine) *http.Client {
	return &http.Client{
		Transport: &http.Transport{DialContext: from.DialContext, DisableKeepAlives: true},
		Timeout:   10 * time.Second,
	}
}

// fetch gets a URL from a machine, as soon as it is served, and returns the body, trimmed.
func fetch(t testing.TB, from *lab.Machine, url string) string {
	t.Helper()
	var body []byte
	await.NoError(t, func() error {
		resp, err := webClient(from).Get(url)
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		if resp.StatusCode != http.StatusOK {
			return fmt.Errorf("GET %s: %s", url, resp.Status)
		}
		body, err = io.ReadAll(resp.Body)
		return err
	})
	return strings.TrimSpace(string(body))
}
