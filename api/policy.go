package api

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/manager/access"
	"github.com/shoal-cluster/shoal/internal/manager/peers"
	"github.com/shoal-cluster/shoal/internal/store/raftlog"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/pace"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
	"github.com/shoal-cluster/shoal/internal/wire/serve"
	"github.com/shoal-cluster/shoal/internal/wire/trail"
)

// A policy is everything that is decided about a route's requests outside its handler.
type policy struct {
	// role is the lowest role that may call the route.
	role     access.Role
	servedBy servedBy
	traits   trait
	// conceal, if set, removes the secrets from a successful response to an access.Reader.
	conceal edit
	// guard keeps a confined caller within its reach.
	guard guard
	// endless, if set, reports whether a response would go on until the client leaves.
	// A manager that is stopping cuts such a response off, and does not wait for it.
	endless func(*request) bool
}

// servedBy says which manager calls a route's handler.
type servedBy int

const (
	// thisManager means the manager that received the request.
	thisManager servedBy = iota + 1
	// primaryIfAny means the primary, so that a client sees its own writes through any manager.
	// If no primary can be reached, this manager answers from its own view of the engines.
	primaryIfAny
	// primaryOnly means the primary. The request fails if the managers have no quorum.
	primaryOnly
)

// A trait is a part of a policy that a route either has or lacks. Traits combine with |.
type trait uint

const (
	// needsJoined refuses the request while the manager has yet to copy the store. It knows no
	// nodes until then, and would answer that their containers do not exist.
	needsJoined trait = 1 << iota
	// needsReady holds the request back while a manager that is starting, or has just become the
	// primary, reads its engines.
	needsReady
	// audited writes the request to the audit log, at the manager that serves it.
	audited
	// repeatable lets the next primary serve the request again, even if a hand-over stopped it
	// half-way. That is safe for a create, which undoes its work when it is stopped, and for a tag.
	repeatable
	// resendable lets a manager send the request to the primary again if the response was lost.
	resendable
	// rawStream marks a route whose response may take over the connection without an Upgrade header.
	rawStream
	// changesPorts makes a manager that forwards the request update its own gateway before it
	// responds, so that the container's ports are already open, or closed, when the client goes on.
	changesPorts
	// aboutContainer and aboutExec say what the path names. A manager without a primary can ask
	// the engines whether such a thing exists, and so may answer 404.
	aboutContainer
	aboutExec
	// opensExecOutput records how an exec's output ends, and checksExecOutput fails the request
	// if it was cut off. See errExecCut.
	opensExecOutput
	checksExecOutput
	// stallLimited drops a client that stalls for stallLimit, because others wait for the request.
	stallLimited
	// secretDetails refuses the parameter "details" to an access.Reader.
	secretDetails
	// unserved marks a route that only refuses. Metrics count all such requests as "other".
	unserved

	// needsEngines is for routes that answer for the cluster's engines.
	needsEngines = needsJoined | needsReady
)

func allow(role access.Role, manager servedBy) policy { return policy{role: role, servedBy: manager} }

func (p policy) with(traits trait) policy {
	p.traits |= traits
	return p
}

func (p policy) hiding(secrets edit) policy {
	p.conceal = secrets
	return p
}

func (p policy) guardedBy(g guard) policy {
	p.guard = g
	return p
}

func (p policy) endlessIf(endless func(*request) bool) policy {
	p.endless = endless
	return p
}

func (p policy) has(t trait) bool { return p.traits&t != 0 }

func always(*request) bool         { return true }
func followsLog(r *request) bool   { return r.flag("follow") }
func streamsStats(r *request) bool { return !r.params.Has("stream") || r.flag("stream") }

// serve applies the policy of the request's route. A forwarded request passes through here at each
// manager, but only the first of them knows the client's role, and so refuses or conceals.
func (s *server) serve(w http.ResponseWriter, r *request) {
	policy, caller := r.route.policy, r.caller

	if policy.endless != nil && policy.endless(r) && s.StreamsEnd != nil {
		var done func()
		r.Request, done = serve.Until(s.StreamsEnd, r.Request)
		defer done()
	}

	recorded := newRecorder(w, r, s.metrics, s.Log)
	defer recorded.finish()
	defer watchBody(recorded, r)()
	w = recorded

	if caller.Role == access.Reader {
		if caller.Container != nil && policy.conceal != nil {
			policy.conceal = keepingEnvironment(policy.conceal)
		}
		w = &concealer{ResponseWriter: recorded, conceal: policy.conceal, held: policy.conceal != nil, status: http.StatusOK}
	}
	if policy.has(opensExecOutput) && !caller.Forwarded() {
		r.outputs = s.outputs
	}

	var err error
	switch {
	case caller.Role < policy.role:
		err = fault.Forbidden("%s is read-only: it can list, inspect, and read logs, stats and events", caller.Name)
	case caller.Role == access.Reader && policy.has(secretDetails) && r.flag("details"):
		err = fault.Forbidden("%s is read-only, and a log's details can hold the values of environment variables: "+
			"leave out --details", caller.Name)
	case policy.has(checksExecOutput) && outputWasCut(s.outputs, r):
		err = errExecCut
	case policy.servedBy == thisManager:
		err = s.serveHere(w, r)
	default:
		err = s.serveAtPrimary(w, r)
	}
	if err != nil {
		s.writeError(w, r, err)
	}

	if concealed, ok := w.(*concealer); ok {
		if err := concealed.release(r); err != nil {
			s.writeError(recorded, r, err)
		}
	}
}

// keepingEnvironment returns an edit that leaves the values of environment variables, by which some proxies route.
func keepingEnvironment(conceal edit) edit {
	return func(document gjson.Result) string {
		env := document.Get("Config.Env")
		if !env.IsArray() {
			return conceal(document)
		}
		edited := rawjson.From(gjson.Parse(conceal(document)))
		edited.Edit("Config", func(config *rawjson.Object) { config.Set("Env", env.Raw) })
		return edited.String()
	}
}

// serveHere calls the route's handler, once this manager is able to answer.
func (s *server) serveHere(w http.ResponseWriter, r *request) error {
	if r.route.has(needsJoined) {
		if err := s.leadership.CheckJoined(); err != nil {
			return err
		}
	}
	if r.route.has(needsReady) {
		if err := s.leadership.AwaitReady(r.Context()); err != nil {
			return err
		}
	}
	if err := checkReach(s.cluster, r); err != nil {
		return err
	}
	if r.route.has(stallLimited) {
		return serveWithStallLimit(w, r, stallLimit, r.route.handle)
	}
	return r.route.handle(w, r)
}

// election tells which manager is the primary, and whether this one can answer yet.
type election interface {
	ManagerID() string
	CheckJoined() error
	AwaitReady(ctx context.Context) error
	AwaitPrimary(ctx context.Context, timeout time.Duration) (id string, self bool)
	NoQuorum() error
}

const (
	// While the managers elect a primary, a request waits until this long after the last message
	// from the old one. The wait is shorter for a route that this manager can serve by itself.
	primaryOnlyTimeout  = 8 * time.Second
	primaryIfAnyTimeout = 3 * time.Second

	retryPause = 50 * time.Millisecond
	// maxHops lets a primary that has just stepped down forward an upload, and ends a forwarding loop.
	maxHops = 3
)

// serveAtPrimary serves the request here if this manager is the primary, and otherwise forwards
// it. If the primary changes or cannot be reached, it tries again as long as that is safe.
func (s *server) serveAtPrimary(w http.ResponseWriter, r *request) error {
	timeout := primaryIfAnyTimeout
	if r.route.servedBy == primaryOnly {
		timeout = primaryOnlyTimeout
	}
	rewind, err := s.forwarder.keepBody(r)
	if err != nil {
		return err
	}
	for began := time.Now(); ; {
		primary, self := s.leadership.AwaitPrimary(r.Context(), timeout)
		overdue := err != nil && time.Since(began) > timeout
		switch {
		case self: // The usual case: serveHere calls the handler, and the two wrappers only examine its error.
			err = preventUnsafeRetry(r, s.absence.serveAsPrimary(w, r, s.serveHere))
		case r.caller.Forwarded() && canKeepBody(r):
			// The sender can try again by itself. Forwarded from here, the request would be cut
			// off if this manager is stopping.
			return sendBack(w, r)
		case r.route.servedBy == primaryIfAny && (primary == "" || overdue):
			return s.absence.serveWithoutPrimary(w, r, s.serveHere)
		case primary == "":
			return s.leadership.NoQuorum()
		case overdue:
			return fault.Unavailable("Unable to reach primary cluster manager: %v", err) // Classic Swarm's words
		case r.caller.Hops < maxHops:
			err = s.forwarder.forward(w, r, primary)
		default:
			err = peers.ErrUnreachable
		}

		deposed := errors.Is(err, raftlog.ErrNotPrimary)
		mayRetry := (deposed || errors.Is(err, peers.ErrUnreachable)) && rewind(err)
		if !mayRetry || !pace.Pause(r.Context(), retryPause) {
			return err
		}
		if deposed {
			began = time.Now() // A create may have waited in the old primary's queue for hours.
		}
	}
}

// preventUnsafeRetry returns a handler's error, but replaces raftlog.ErrNotPrimary if the request may
// already have changed something and is not repeatable. The next primary would otherwise get the
// request, and either do the work twice or refuse it because of the first attempt's work.
func preventUnsafeRetry(r *request, err error) error {
	if errors.Is(err, raftlog.ErrNotPrimary) && trail.MayHaveChanged(r.Context()) && !r.route.has(repeatable) {
		return fault.Unavailable("the primary manager changed meanwhile, so this may have been done, "+
			"in whole or in part: check before you try again (%v)", err)
	}
	return err
}
