package rig

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"time"
)

// The two ways to ask for a raw stream.
const (
	WithUpgrade    = true
	WithoutUpgrade = false
)

// A RawStream is a connection that attach or exec has taken over.
type RawStream struct {
	head   Answer
	conn   net.Conn
	output io.Reader
}

// Hijack makes a request on a connection of its own, and returns when the head of the answer has come.
func (c *Client) Hijack(upgrade bool, format string, args ...any) *RawStream {
	c.t.Helper()
	r := c.Request(format, args...)
	if upgrade {
		r.Header.Set("Connection", "Upgrade")
		r.Header.Set("Upgrade", "tcp")
	}
	conn, err := c.transport.DialContext(r.Context(), "", "")
	Check(c.t, err)
	c.t.Cleanup(func() { _ = conn.Close() })
	Check(c.t, conn.SetDeadline(time.Now().Add(timeout)))
	Check(c.t, r.Write(conn))
	output := bufio.NewReader(conn)
	response, err := http.ReadResponse(output, r)
	Check(c.t, err)
	return &RawStream{Answer{Status: response.StatusCode, Header: response.Header, t: c.t, request: r}, conn, output}
}

// Converse sends stdin and its end, and returns the answer with all output as its body.
func (s *RawStream) Converse(stdin string) Answer {
	t := s.head.t
	t.Helper()
	defer s.conn.Close()
	Check(t, s.conn.SetDeadline(time.Now().Add(timeout)))
	sent := make(chan error, 1)
	go func() {
		if _, err := io.WriteString(s.conn, stdin); err != nil && stdin != "" {
			sent <- err
			return
		}
		// This fails if the container has already ended, which is no fault.
		_ = s.conn.(interface{ CloseWrite() error }).CloseWrite()
		sent <- nil
	}()
	output, err := io.ReadAll(s.output)
	Check(t, err)
	Check(t, <-sent)
	answer := s.head
	answer.Body = string(output)
	return answer
}
