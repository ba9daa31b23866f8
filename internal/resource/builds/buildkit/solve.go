package buildkit

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"

	"github.com/shoal-cluster/shoal/internal/resource/images"
)

// solve serves the call that lasts for the whole of a build, and holds its
// answer back until the build's tags are recorded.
//
// Beginning can be slow, and a client's other calls wait only seconds for the
// engine to know the build. So a Solve that the gateway will drive goes through at
// once, and the gateway's calls wait instead.
func (l *link) solve(w http.ResponseWriter, r *http.Request) error {
	solve, err := peek(r)
	if err != nil {
		return err
	}
	ctx, refuse := context.WithCancelCause(r.Context())
	defer refuse(nil)
	r = r.WithContext(ctx)
	b := newBuild(ctx, refuse, l.Proxy, requestOf(solve))
	defer b.end()
	defer l.builds.enter(b)()
	if b.direct {
		if err := b.begin(); err != nil {
			return err
		}
		if err := b.allow(b.sources); err != nil {
			return err
		}
	}

	resp, answer, err := l.fetch(r)
	if err != nil {
		return err
	}
	if write := b.settle(); write != nil && succeeded(resp) {
		if err := record(r.Context(), write, b.images, answer); err != nil {
			return fmt.Errorf("the image was built on node %s, but the cluster could not record it: %w", l.Node, err)
		}
	}
	b.end()
	l.relay(w, resp, bytes.NewReader(answer))
	return nil
}

func record(ctx context.Context, write Write, exported []Exporter, answer []byte) error {
	for _, image := range exported {
		origin := images.Local
		if image.option("push", false) && canPush(answer) {
			origin = images.Registry
		}
		if err := write.Record(ctx, origin, image.Tags()...); err != nil {
			return err
		}
	}
	return nil
}

// canPush tells the exporter of the containerd store by its answer. That of the
// classic store has no manifest to describe, and ignores push=true: the client
// pushes afterwards, which may yet fail.
func canPush(answer []byte) bool {
	solved, _ := decode(answer) // what cannot be read describes nothing
	return solved.dictionary(solvedExporterResponse)["containerimage.descriptor"] != ""
}

// gateway passes on a call that may read images, once its build has begun.
func (l *link) gateway(w http.ResponseWriter, r *http.Request) error {
	if b := l.builds.await(r.Context(), r.Header.Get("Buildkit-Controlapi-Buildid")); b != nil {
		if err := b.begin(); err != nil {
			return err
		}
		if r.URL.Path == gatewayService+"Solve" && !b.pulls {
			return l.plan(w, r, b)
		}
	}
	return l.pass(w, r)
}

// plan serves the gateway's Solve, which turns a Dockerfile into steps that are run later. If
// the engine has to be given an image that they name, it is asked again, and then uses that one.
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
		solved, _ := decode(answer) // what cannot be read names nothing
		refs := imagesInResult(solved)
		if err := b.allow(refs); err != nil {
			return err
		}
		if again || !l.Bring(r.Context(), refs) {
			l.relay(w, resp, bytes.NewReader(answer))
			return nil
		}
	}
}

// fetch makes a call that has one answer at most, and reads that.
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

// status passes on a call for a build's progress, once its Solve can go too. Only progress
// tells which images a frontend looks up, if the client does not drive the build itself.
func (l *link) status(w http.ResponseWriter, r *http.Request) error {
	status, err := peek(r)
	if err != nil {
		return err
	}
	b := l.builds.await(r.Context(), status.text(statusRef))
	if b != nil && b.direct {
		if err := b.begin(); err != nil {
			return err
		}
	}
	return l.passProgress(w, r, b)
}
