package agent

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"

	"github.com/shoal-cluster/shoal/internal/agent/cargo"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
	"github.com/shoal-cluster/shoal/internal/wire/tunnel"
)

// Transfer asks for a cargo to be carried into its empty copy on another node.
type Transfer struct {
	From, To Node
	Cargo    Cargo
	// Into is the copy on To. If it is a container, it has the original's image, and has never run.
	Into Cargo
	// Move is the ID of the move. A volume receives only if its label shoal.move has that value.
	Move string
	// SkipLogs leaves a container's logs behind, the kept ones too.
	SkipLogs bool
}

// Weigh asks an agent how much there is to carry. If limit is positive, the agent may stop once it has found more bytes
// than that. A container whose logs could not be carried gives [ErrLogsUnreadable].
func (c *Client) Weigh(ctx context.Context, on Node, cargo Cargo, limit int64) (Weight, error) {
	if err := cargo.Check(); err != nil {
		return Weight{}, err
	}
	weight, err := follow[Weight](ctx, c, on, weighPath, weighQuestion{cargo, limit}, nil)
	return weight, explain(on.Addr, err)
}

// Carry has one agent fetch a cargo from another, and returns once the copy is verified and on the disk. A volume's
// digest is that of the original as it was sent. Progress, if not nil, is called with the bytes so far.
//
// It takes as long as it must, but fails if either agent falls silent. The end of ctx stops both. Any other failure of
// a valid transfer is marked with either [ErrSource] or [ErrTarget].
func (c *Client) Carry(ctx context.Context, t Transfer, progress func(bytes int64)) (digest string, err error) {
	if err := cmp.Or(t.Cargo.Check(), t.Into.Check()); err != nil {
		return "", err
	}
	if (t.Cargo.Volume == "") != (t.Into.Volume == "") {
		return "", errors.New("a cargo and its copy must be of one kind")
	}
	ticket, err := follow[string](ctx, c, t.From, ticketsPath, ticketQuestion{t.Cargo, t.SkipLogs, t.To.ID}, nil)
	if err != nil {
		return "", cmp.Or(ctx.Err(), fault.Also(explain(t.From.Addr, err), ErrSource))
	}
	digest, err = follow[string](ctx, c, t.To, fetchPath, fetchQuestion{t.From, ticket, t.Into, t.Move}, progress)
	if err == nil || errors.Is(err, ErrSource) {
		return digest, err
	}
	return "", cmp.Or(ctx.Err(), fault.Also(explain(t.To.Addr, err), ErrTarget))
}

// Logs answers as GET /containers/ID/logs would, if the logs that the agent keeps were the beginning of the container's
// own. The container is given by the engine's full ID, and the version is such as "1.45". OnlyKept leaves out what the
// container has written on this engine. The caller must close the body, which ends when ctx does.
func (c *Client) Logs(
	ctx context.Context, on Node, container, apiVersion string, query url.Values, onlyKept bool,
) (*http.Response, error) {
	question := cargo.LogsQuestion{Container: container, APIVersion: apiVersion, Query: query, OnlyKept: onlyKept}
	response, err := c.post(ctx, on, logsPath, question, func(conn net.Conn) io.Reader { return conn })
	if err != nil {
		return nil, explain(on.Addr, err)
	}
	if response.Header.Get(relayedHeader) != "" {
		response.Header.Del(relayedHeader)
		return response, nil
	}
	defer response.Body.Close()
	var f failure
	if json.NewDecoder(io.LimitReader(response.Body, maxFailure)).Decode(&f) != nil {
		return nil, explain(on.Addr, fmt.Errorf("%w (status %d)", ErrProtocol, response.StatusCode))
	}
	return nil, explain(on.Addr, f.err())
}

// follow calls a route that answers with reports, and returns what the last one says.
func follow[A any](
	ctx context.Context, c *Client, on Node, path string, question any, progress func(bytes int64),
) (none A, err error) {
	response, err := c.post(ctx, on, path, question, func(conn net.Conn) io.Reader { return beatingPeer{conn, c.silence} })
	if err != nil {
		return none, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return none, fmt.Errorf("%w (status %d)", ErrProtocol, response.StatusCode)
	}
	lines := bufio.NewScanner(response.Body) // It bounds the length of a report.
	for lines.Scan() {
		var r report[A]
		if err := json.Unmarshal(lines.Bytes(), &r); err != nil {
			return none, cmp.Or(ctx.Err(), lines.Err(), err)
		}
		if progress != nil {
			progress(r.Bytes)
		}
		if r.Failure != nil {
			return none, r.Failure.err()
		}
		if r.Answer != nil {
			return *r.Answer, nil
		}
	}
	return none, cmp.Or(ctx.Err(), lines.Err(), io.ErrUnexpectedEOF)
}

// post is ask for an answer that is a stream, which it reads through the given reader. It sets no deadline.
func (c *Client) post(
	ctx context.Context, on Node, path string, question any, reader func(net.Conn) io.Reader,
) (*http.Response, error) {
	body := strings.NewReader(rawjson.Encode(question))
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "https://"+on.ID+path, body)
	if err != nil {
		return nil, err
	}
	conn, err := c.dial(ctx, on.ID, on.Addr, controlProtocol)
	if err != nil {
		return nil, err
	}
	stream := &streamBody{conn: conn, release: context.AfterFunc(ctx, func() { _ = conn.Close() })}
	_ = request.Write(conn) // If this fails, the read finds the agent's alert, which says why.
	response, err := http.ReadResponse(bufio.NewReader(reader(tunnel.Batch(conn))), request)
	if err != nil {
		_ = stream.Close()
		return nil, cmp.Or(ctx.Err(), err)
	}
	stream.Reader, response.Body = response.Body, stream
	return response, nil
}

// streamBody closes a response's connection. The body's own Close would read to the end first.
type streamBody struct {
	io.Reader
	conn    net.Conn
	release func() bool
}

func (b *streamBody) Close() error {
	b.release()
	return b.conn.Close()
}
