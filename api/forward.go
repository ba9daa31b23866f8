package api

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"regexp"

	"github.com/shoal-cluster/shoal/internal/manager/access"
	"github.com/shoal-cluster/shoal/internal/manager/peers"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/serve"
	"github.com/shoal-cluster/shoal/internal/wire/tunnel"
)

// turnedAwayHeader marks the answer of a manager that is not the primary, and has done nothing.
const turnedAwayHeader = "Shoal-Not-Primary"

var (
	errNotSent = errors.New("nothing of the request was sent")

	// portChanges are the routes after which a container's ports must be open, or closed.
	portChanges = regexp.MustCompile(`^/containers/(.+)/(?:start|restart|stop)$`)

	// rawStreams are the routes that may take over their connection without an upgrade.
	rawStreams = regexp.MustCompile(`^/containers/.+/attach$|^/exec/[^/]+/start$`)
)

// client names whoever sent a request, to whichever manager.
func client(r *http.Request) string {
	if origin := peers.OriginOf(r); origin.Hops > 0 {
		return origin.Client
	}
	if grant, ok := access.GrantOf(r); ok {
		return "context " + grant.Name
	}
	return serve.Client(r)
}

// passOn has another manager serve a request. After an error that wraps
// peers.ErrUnreachable or store.ErrNotPrimary, it is safe to send the request again.
func (s *server) passOn(w http.ResponseWriter, r *http.Request, id string) error {
	raw := r.Header.Get("Upgrade") != "" || rawStreams.MatchString(r.URL.Path)
	ctx := r.Context()
	if raw {
		ctx = context.WithoutCancel(ctx) // see hijack
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go s.giveUpWhenGone(ctx, id, cancel)

	out := r.Clone(ctx)
	out.RequestURI, out.Close = "", false
	out.URL.Path = "/v" + apiVersion(r) + r.URL.Path
	for _, name := range hopHeaders {
		out.Header.Del(name)
	}
	peers.Address(out, id, peers.Origin{Client: client(r), Hops: peers.OriginOf(r).Hops})
	out.Header.Set(clientMachineHeader, s.clientMachine(r))

	pass := s.passAnswer
	if raw {
		pass = s.passStream
	}
	notePassedOn(w, true)
	err := pass(w, r, out)
	notePassedOn(w, err == nil)
	switch {
	case err == nil, errors.Is(err, store.ErrNotPrimary):
		return err
	case errors.Is(err, peers.ErrUnreachable):
		return fault.Also(err, errNotSent)
	case r.Method == http.MethodGet || r.Method == http.MethodHead:
		return fault.Also(err, peers.ErrUnreachable)
	default:
		return fault.Unavailable("the primary manager did not answer, and may or may not have done this: %v", cmp.Or(context.Cause(ctx), err))
	}
}

// giveUpWhenGone ends a request to a primary that has been replaced and does not answer,
// as one that is cut off. One that has only lost an election can finish what it began.
func (s *server) giveUpWhenGone(ctx context.Context, id string, giveUp context.CancelCauseFunc) {
	if s.cluster.AwaitDeposed(ctx, id) == nil && s.Peers.AwaitSilence(ctx, id) {
		giveUp(errors.New("it has gone silent"))
	}
}

// turnAway has the manager that passed a request on look for the primary again.
func turnAway(w http.ResponseWriter) error {
	w.Header().Set(turnedAwayHeader, "1")
	return store.ErrNotPrimary
}

func (s *server) passAnswer(w http.ResponseWriter, r, out *http.Request) error {
	if out.Body = nil; r.ContentLength != 0 {
		out.Body = io.NopCloser(r.Body) // a failed dial must leave it open
		keepUploading(w)
	}
	catchUp := func(bool) {}
	if changed := portChanges.FindStringSubmatch(r.URL.Path); changed != nil && r.Method == http.MethodPost {
		catchUp = s.cluster.FollowChange(r.Context(), changed[1])
	}
	resp, err := s.Peers.RoundTrip(out)
	catchUp(err == nil && resp.StatusCode < http.StatusBadRequest)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.Header.Get(turnedAwayHeader) != "" {
		return store.ErrNotPrimary
	}
	relay(w, resp)
	return nil
}

func (s *server) passStream(w http.ResponseWriter, r, out *http.Request) error {
	keepUpgrade(out.Header, r)
	conn, err := s.Peers.Dial(out.Context(), out.URL.Host)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(out.Context(), func() { tunnel.Abort(conn) })()

	body, err := readBody(w, r)
	if err != nil {
		return err
	}
	out.Body, out.ContentLength, out.TransferEncoding = http.NoBody, int64(len(body)), nil
	if len(body) > 0 {
		out.Body = io.NopCloser(bytes.NewReader(body))
	}
	if err := out.Write(conn); err != nil {
		return err
	}
	reader := bufio.NewReader(conn)
	resp, err := http.ReadResponse(reader, out) //nolint:bodyclose // closing conn does
	if err != nil {
		return err
	}
	if resp.Header.Get(turnedAwayHeader) != "" {
		return store.ErrNotPrimary
	}
	return relayStream(w, r, resp, conn, reader)
}

func unreachablePrimary(cause error) error {
	return fault.Unavailable("Unable to reach primary cluster manager: %v", cause) // Classic Swarm's words
}
