package api

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"

	"github.com/shoal-cluster/shoal/cluster"
	"github.com/shoal-cluster/shoal/internal/manager/access"
	"github.com/shoal-cluster/shoal/internal/manager/peers"
	"github.com/shoal-cluster/shoal/internal/store/raftlog"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
	"github.com/shoal-cluster/shoal/internal/wire/tunnel"
)

const (
	// notPrimaryHeader marks the response of a manager that is not the primary, and has done nothing.
	notPrimaryHeader = "Shoal-Not-Primary"
	// maxKeptBody is the size up to which a request's body is kept in memory, so that it can be sent again.
	maxKeptBody = 1 << 20
)

var errNotSent = errors.New("nothing of the request was sent")

// A forwarder sends requests on to the primary manager.
type forwarder struct {
	peers *peers.Link // nil in a cluster that can have no other manager
	// awaitDeposed returns nil once the manager with the given ID is no longer known to be the primary.
	awaitDeposed func(ctx context.Context, id string) error
	// followChange prepares this manager's gateway for a start or a stop of a container.
	// Its result must be called when the primary has responded.
	followChange func(ctx context.Context, container string) (catchUp func(accepted bool))
	locate       func(access.Origin) cluster.Vantage
}

// forward has the manager with the given ID serve a request. After an error that wraps
// peers.ErrUnreachable or raftlog.ErrNotPrimary, it is safe to send the request again.
func (f forwarder) forward(w http.ResponseWriter, r *request, id string) error {
	ctx, send := r.Context(), f.roundTrip
	if r.route.has(rawStream) || r.Header.Get("Upgrade") != "" {
		ctx, send = context.WithoutCancel(ctx), f.stream // The function hijack explains why.
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go f.cancelWhenGone(ctx, id, cancel)

	out := r.Clone(ctx)
	out.RequestURI, out.Close = "", false
	out.URL.Path = "/v" + r.version + r.URL.Path
	removeHopHeaders(out.Header)
	peers.Address(out, id, r.caller)
	if r.Method == http.MethodGet && !r.caller.Forwarded() {
		out.Header.Set(vantageHeader, rawjson.Encode(f.locate(r.caller.Origin)))
	}

	r.servedElsewhere = true // This is set early because a raw stream is audited when it begins.
	err := send(w, r, out)
	r.servedElsewhere = err == nil
	switch {
	case err == nil, errors.Is(err, raftlog.ErrNotPrimary):
		return err
	case errors.Is(err, peers.ErrUnreachable):
		return fault.Also(err, errNotSent)
	case r.route.has(resendable):
		return fault.Also(err, peers.ErrUnreachable)
	default:
		return fault.Unavailable("the primary manager did not answer, and may or may not have done this: %v",
			cmp.Or(context.Cause(ctx), err))
	}
}

// cancelWhenGone cancels a request to a primary that has been replaced and no longer answers pings,
// as when it is partitioned. A primary that has only lost an election can finish what it began.
func (f forwarder) cancelWhenGone(ctx context.Context, id string, cancel context.CancelCauseFunc) {
	if f.awaitDeposed(ctx, id) == nil && f.peers.AwaitSilence(ctx, id) {
		cancel(errors.New("it has gone silent"))
	}
}

// roundTrip sends out as an ordinary request, and relays the response.
func (f forwarder) roundTrip(w http.ResponseWriter, r *request, out *http.Request) error {
	if out.Body = nil; r.ContentLength != 0 {
		out.Body = io.NopCloser(r.Body) // A failed dial must leave the body open for the next attempt.
		keepUploading(w)
	}
	catchUp := func(bool) {}
	if r.route.has(changesPorts) {
		catchUp = f.followChange(r.Context(), r.name())
	}
	resp, err := f.peers.RoundTrip(out)
	catchUp(err == nil && resp.StatusCode < http.StatusBadRequest)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.Header.Get(notPrimaryHeader) != "" {
		return raftlog.ErrNotPrimary
	}
	relay(w, resp)
	return nil
}

// stream sends out on a connection of its own, which the response may turn into a raw stream.
func (f forwarder) stream(w http.ResponseWriter, r *request, out *http.Request) error {
	keepUpgrade(out.Header, r)
	conn, err := f.peers.Dial(out.Context(), out.URL.Host)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(out.Context(), func() { tunnel.Abort(conn) })()

	body, err := readBody(r)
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
	resp, err := http.ReadResponse(reader, out) //nolint:bodyclose // Closing conn closes the body.
	if err != nil {
		return err
	}
	if resp.Header.Get(notPrimaryHeader) != "" {
		return raftlog.ErrNotPrimary
	}
	return relayStream(w, r, resp, conn, reader)
}

// sendBack tells the manager that forwarded a request to look for the primary again.
func sendBack(w http.ResponseWriter, r *request) error {
	w.Header().Set(notPrimaryHeader, "1")
	r.servedElsewhere = true
	return raftlog.ErrNotPrimary
}

func canKeepBody(r *request) bool { return r.ContentLength >= 0 && r.ContentLength <= maxKeptBody }

// keepBody reads a small body into memory. It returns a function that prepares r to be served
// again after the given error, and reports whether that is possible.
func (f forwarder) keepBody(r *request) (rewind func(error) bool, err error) {
	switch {
	case f.peers == nil:
		return func(error) bool { return false }, nil
	case r.ContentLength == 0:
		return func(error) bool { return true }, nil
	case !canKeepBody(r):
		return func(err error) bool { return errors.Is(err, errNotSent) }, nil
	}
	kept := make([]byte, r.ContentLength)
	if _, err := io.ReadFull(r.Body, kept); err != nil {
		return nil, err
	}
	r.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(kept)), nil }
	rewind = func(error) bool {
		r.Body, _ = r.GetBody()
		return true
	}
	rewind(nil)
	return rewind, nil
}
