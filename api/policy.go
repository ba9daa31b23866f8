package api

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"regexp"
	"time"

	"github.com/shoal-cluster/shoal/internal/manager/peers"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/pace"
	"github.com/shoal-cluster/shoal/internal/wire/trail"
)

const (
	// electionPatience is how long after the last word from a primary a request that needs
	// one still waits. Any other is served from this manager's view after viewPatience.
	electionPatience = 8 * time.Second
	viewPatience     = 3 * time.Second

	redialPause = 50 * time.Millisecond
	// maxHops lets a primary that has just stepped down pass an upload on, and ends a circle.
	maxHops = 3
	// maxKeptBody is the size up to which a request is kept, so that it can be sent again.
	maxKeptBody = 1 << 20
)

// need says whether a route can be served without a primary.
type need bool

const (
	// A quorum is needed to place, to give out a name, or to write to the store.
	quorum need = true
	// The view is enough to read, and to reach a container that exists.
	view need = false
)

// atPrimary has the primary serve a request, so that a client sees its own writes
// through any manager. While the managers elect one, the request waits.
func (s *server) atPrimary(needs need, handle handler) handler {
	patience := viewPatience
	if needs == quorum {
		patience = electionPatience
	}
	return func(w http.ResponseWriter, r *http.Request) error {
		rewind, err := s.keepBody(r)
		if err != nil {
			return err
		}
		for began := time.Now(); ; {
			id, self := s.cluster.AwaitPrimary(r.Context(), patience)
			hops, overdue := peers.OriginOf(r).Hops, err != nil && time.Since(began) > patience
			switch {
			case !self && hops > 0 && isKept(r): // through this one, it would end if this one is stopping
				return turnAway(w)
			case self:
				err = unlessBegun(r, s.serveAsPrimary(w, r, handle))
			case needs == view && (id == "" || overdue):
				return s.serveWithoutPrimary(w, r, handle)
			case id == "":
				return s.cluster.NoQuorum()
			case overdue:
				return unreachablePrimary(err)
			case hops < maxHops:
				err = s.passOn(w, r, id)
			default:
				err = peers.ErrUnreachable
			}
			deposed := errors.Is(err, store.ErrNotPrimary)
			if !deposed && !errors.Is(err, peers.ErrUnreachable) || !rewind(err) || !pace.Pause(r.Context(), redialPause) {
				return err
			}
			if deposed {
				began = time.Now() // it may have waited for room for hours
			}
		}
	}
}

// repeatable matches the changes that can be sent again after a hand-over has stopped them
// half-way. A create first removes the container that it made, and a tag comes out the same.
var repeatable = regexp.MustCompile(`^/containers/create$|^/images/.+/tag$`)

// unlessBegun returns a handler's error. It takes away the mark by which the request would be
// sent to the next primary, if the request may have changed something already: a second try
// would be refused because of the first one's work, or would do that work twice.
func unlessBegun(r *http.Request, err error) error {
	if !errors.Is(err, store.ErrNotPrimary) || !trail.MayHaveChanged(r.Context()) || r.Method == post && repeatable.MatchString(r.URL.Path) {
		return err
	}
	return fault.Unavailable("the primary manager changed meanwhile, so this may have been done, in whole or in part: check before you try again (%v)", err)
}

// isKept reports whether a request can be sent again after it has been read.
func isKept(r *http.Request) bool { return r.ContentLength >= 0 && r.ContentLength <= maxKeptBody }

// keepBody returns a function that readies r to be served again after an error, and
// reports whether it could.
func (s *server) keepBody(r *http.Request) (rewind func(error) bool, err error) {
	switch {
	case s.Peers == nil:
		return func(error) bool { return false }, nil
	case r.ContentLength == 0:
		return func(error) bool { return true }, nil
	case !isKept(r):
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
