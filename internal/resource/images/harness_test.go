package images

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/sirupsen/logrus"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/observe/metrics"
	"github.com/shoal-cluster/shoal/internal/resource/images/catalog"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/testkit/enginetest"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/view/inventory"
)

// rig is a Service over two simulated engines, both of which start with busybox.
type rig struct {
	t      *testing.T
	images *Service
	n1, n2 *enginetest.Node
}

func newRig(t *testing.T) *rig {
	log := logrus.New()
	log.SetOutput(io.Discard)
	records, err := store.Open(t.Context(), t.TempDir(), "manager", log)
	check(t, err)
	t.Cleanup(func() { _ = records.Close() })
	engines := new(view.Roster)
	r := &rig{t: t, images: New(engines, inventory.New(), records, metrics.New(nil), log)}
	add := func(name string) *enginetest.Node {
		n := enginetest.New(t, name)
		n.OnImages = r.images.Catalog.Index.Replace
		engines.Add(n.Watch().Engine)
		_, err := records.Nodes.Register(t.Context(), store.Node{ID: n.Engine.ID, Name: name})
		check(t, err)
		return n
	}
	r.n1, r.n2 = add("n1"), add("n2")
	return r
}

// write loads an image on a node through the Writer, and returns the node's copy. Each command makes another image.
func (r *rig) write(n *enginetest.Node, tag, command string) *view.Image {
	r.t.Helper()
	var body bytes.Buffer
	files := tar.NewWriter(&body)
	check(r.t, files.AddFS(fstest.MapFS{
		"manifest.json": {Data: fmt.Appendf(nil, `[{"Config":"config","RepoTags":[%q]}]`, tag)},
		"config":        {Data: fmt.Appendf(nil, `{"os":"linux","architecture":"amd64","config":{"Cmd":[%q]}}`, command)},
	}))
	check(r.t, files.Close())
	call := engine.Call{Method: http.MethodPost, Path: "/images/load", Body: &body}
	check(r.t, r.images.Writer.Load(r.t.Context(), n.Engine, call, discardProgress))
	return catalog.HeldBy(n.Engine, tag)
}

func (r *rig) choose(ref string) *Choice {
	r.t.Helper()
	choice, err := r.images.Provider.Choose(ref)
	check(r.t, err)
	return choice
}

// provide brings the image that a tag means to a node, under that tag.
func (r *rig) provide(n *enginetest.Node, tag string) {
	r.t.Helper()
	localID, err := r.choose(tag).Provide(r.t.Context(), n.Engine)
	check(r.t, err)
	equal(r.t, "the ID to use instead of the tag", localID, "")
}

// idOn returns the ID of the image that a node has under a name, or "".
func idOn(n *enginetest.Node, name string) string {
	if held := catalog.HeldBy(n.Engine, name); held != nil {
		return held.ID
	}
	return ""
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("got error %v, want one with %q", err, part)
	}
}
