package buildkit

import (
	"bytes"
	"context"
	"fmt"
	"net/http"

	"github.com/shoal-cluster/shoal/internal/images"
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

	resp, err := l.call(r)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	answer, err := readAll(resp.Body)
	if err != nil {
		return l.broken(r.Context(), err)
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
		if r.URL.Path == gatewayService+"Solve" {
			return l.passScreened(w, r, b, imagesInResult)
		}
	}
	return l.pass(w, r)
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
	return l.passScreened(w, r, b, imagesInStatus)
}
