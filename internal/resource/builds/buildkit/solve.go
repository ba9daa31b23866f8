package buildkit

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shoal-cluster/shoal/internal/resource/images"
)

// solve serves the call that lasts for the whole of a build, and holds its
// answer back until the build's tags are recorded.
//
// Proxy.Begin can be slow, and the engine fails a client's other calls if it does not hear of their build within
// seconds. So if the client drives the build through the gateway, the Solve goes through at once, and the calls to
// the gateway wait for Begin instead.
func (l *link) solve(w http.ResponseWriter, r *http.Request) error {
	solve, err := peek(r)
	if err != nil {
		return err
	}
	ctx, refuse := context.WithCancelCause(r.Context())
	defer refuse(nil)
	r = r.WithContext(ctx)
	b := l.addBuild(ctx, refuse, requestOf(solve))
	defer b.end()
	defer l.removeBuild(b)
	if b.direct {
		if err := cmp.Or(b.begin(), b.check(b.sources)); err != nil {
			return err
		}
	}

	resp, answer, err := l.fetch(r)
	if err != nil {
		return err
	}
	if write := b.stopBeginning(); write != nil && succeeded(resp) {
		if err := record(r.Context(), write, b.images, answer); err != nil {
			return fmt.Errorf("the image was built on node %s, but the cluster could not record it: %w", l.Node, err)
		}
	}
	b.end()
	l.relay(w, resp, bytes.NewReader(answer))
	return nil
}

// record records the tags of a build that has succeeded with the given answer.
func record(ctx context.Context, write Write, exported []Exporter, answer []byte) error {
	// Only the containerd store describes a manifest in its answer. The classic store ignores push=true: there the
	// client pushes afterwards, and that may still fail.
	solved, _ := decode(answer) // an unreadable answer describes no manifest
	canPush := solved.dictionary(solvedExporterResponse)["containerimage.descriptor"] != ""
	for _, image := range exported {
		pushed := images.Origin(canPush && image.option("push", false))
		if err := write.Record(ctx, pushed, image.Tags()...); err != nil {
			return err
		}
	}
	return nil
}

// gateway passes on a call that may read images, once its build has begun.
func (l *link) gateway(w http.ResponseWriter, r *http.Request) error {
	if b := l.awaitBuild(r.Context(), r.Header.Get("Buildkit-Controlapi-Buildid")); b != nil {
		if err := b.begin(); err != nil {
			return err
		}
		if r.URL.Path == gatewayService+"Solve" && !b.pulls {
			return l.plan(w, r, b)
		}
	}
	return l.pass(w, r)
}

// plan serves the gateway's Solve, which turns a Dockerfile into steps that are run later. If an image
// that the steps name has to be copied to the engine, the call is repeated so that the steps use that copy.
func (l *link) plan(w http.ResponseWriter, r *http.Request, b *build) error {
	request, err := readAll(r.Body)
	if err != nil {
		return unreadable(err)
	}
	for again := false; ; again = true {
		r.Body = io.NopCloser(bytes.NewReader(request))
		resp, answer, err := l.fetch(r)
		if err != nil {
			return err
		}
		solved, _ := decode(answer) // an unreadable answer names no image
		refs := imagesInResult(solved)
		if err := b.check(refs); err != nil {
			return err
		}
		if again || !l.Bring(r.Context(), refs) {
			l.relay(w, resp, bytes.NewReader(answer))
			return nil
		}
	}
}

// fetch makes a call that has one answer at most, and reads that answer.
func (l *link) fetch(r *http.Request) (resp *http.Response, answer []byte, err error) {
	if resp, err = l.call(r); err != nil {
		return nil, nil, err
	}
	defer resp.Body.Close()
	if answer, err = readAll(resp.Body); err != nil {
		return nil, nil, l.broken(r.Context(), err)
	}
	return resp, answer, nil
}

// status passes on a call for a build's progress, but not before that build's Solve can be passed on too. If the
// client does not drive the build itself, only the progress shows which images the build looks up.
func (l *link) status(w http.ResponseWriter, r *http.Request) error {
	status, err := peek(r)
	if err != nil {
		return err
	}
	b := l.awaitBuild(r.Context(), status.text(statusRef))
	if b != nil && b.direct {
		if err := b.begin(); err != nil {
			return err
		}
	}
	return l.passProgress(w, r, b)
}

// solveLag is how much later than a build's other calls its Solve may arrive. Clients send them all at once.
const solveLag = time.Second

// build is a Solve under way. It begins when the first of its calls is about to read an image.
type build struct {
	request
	start  func()                  // calls Proxy.Begin, and sets write, err and lacking
	cancel context.CancelFunc      // interrupts start
	refuse context.CancelCauseFunc // ends the Solve with an error

	started, ended sync.Once
	write          Write
	err            error
	lacking        atomic.Pointer[images.Lacking]
}

// addBuild registers a build that has not begun, so that its other calls can find it. Ctx is that of its Solve,
// and refuse cancels ctx.
func (l *link) addBuild(ctx context.Context, refuse context.CancelCauseFunc, req request) *build {
	b := &build{request: req, refuse: refuse}
	ctx, b.cancel = context.WithCancel(ctx)
	b.start = func() {
		if b.write, b.err = l.Begin(ctx, req.args, req.tags); b.err != nil {
			b.write = nil
		} else if !req.pulls {
			b.lacking.Store(new(l.Lacking()))
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.builds[b.ref] = b
	close(l.added)
	l.added = make(chan struct{})
	return b
}

func (l *link) removeBuild(b *build) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.builds, b.ref)
}

// awaitBuild returns the build with a ref. It returns nil if that build is over, or belongs to another connection.
func (l *link) awaitBuild(ctx context.Context, ref string) *build {
	ctx, cancel := context.WithTimeout(ctx, solveLag)
	defer cancel()
	for {
		l.mu.Lock()
		b, added := l.builds[ref], l.added
		l.mu.Unlock()
		if b != nil {
			return b
		}
		select {
		case <-added:
		case <-ctx.Done():
			return nil
		}
	}
}

// begin returns once the engine may read images for the build.
func (b *build) begin() error {
	b.started.Do(b.start)
	return b.err
}

// check ends the build with an error if refs include an image that it must not use.
func (b *build) check(refs []string) (err error) {
	if lacking := b.lacking.Load(); lacking != nil {
		if err = lacking.Check(refs...); err != nil {
			b.refuse(err)
		}
	}
	return err
}

// stopBeginning makes sure that the build does not begin from now on, and returns its Write if it has begun.
func (b *build) stopBeginning() Write {
	b.cancel()
	b.started.Do(func() {})
	return b.write
}

// end ends the build's Write, if it has one. It may be called more than once.
func (b *build) end() {
	if write := b.stopBeginning(); write != nil {
		b.ended.Do(write.End)
	}
}

// checkedProgress passes on a stream of progress, and fails at a message that names an image which the build must
// not use.
type checkedProgress struct {
	stream io.Reader
	build  *build
	passed bytes.Reader // the rest of the last message
}

func (p *checkedProgress) Read(buf []byte) (int, error) {
	if p.passed.Len() == 0 {
		data, err := readNext(p.stream)
		if err != nil {
			return 0, err
		}
		if err := p.build.check(ImagesInProgress(data[prefixSize:])); err != nil {
			return 0, err
		}
		p.passed.Reset(data)
	}
	return p.passed.Read(buf)
}
