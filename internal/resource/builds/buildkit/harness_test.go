package buildkit

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"go.uber.org/goleak"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/shoal-cluster/shoal/internal/resource/images"
	"github.com/shoal-cluster/shoal/internal/wire/serve"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A rig is a client and an engine with a proxy between them. It plays the
// cluster, and keeps a log of what that is asked.
type rig struct {
	t          *testing.T
	client     *http.ClientConn
	engineConn net.Conn
	giveUp     context.CancelCauseFunc // as the manager does on an unhealthy node
	served     chan struct{}

	onBegin  func(context.Context) error
	onRecord error
	lacking  images.Lacking
	brings   bool

	mu  sync.Mutex
	log []string
}

func newRig(t *testing.T, engine http.HandlerFunc) *rig {
	clientConn, front := net.Pipe()
	back, engineConn := net.Pipe()
	ctx, giveUp := context.WithCancelCause(context.WithoutCancel(t.Context()))
	r := &rig{t: t, engineConn: engineConn, giveUp: giveUp, served: make(chan struct{})}
	r.onBegin = func(context.Context) error { return nil }

	_ = (&http.Server{Handler: engine, Protocols: onlyHTTP2()}).Serve(&soleListener{conn: engineConn})
	go func() {
		defer close(r.served)
		lacking := func() images.Lacking { return r.lacking }
		Proxy{Node: "n1", Begin: r.begin, Lacking: lacking, Bring: r.bring}.Serve(ctx, front, back)
	}()
	var err error
	r.client, err = connect(t.Context(), clientConn)
	check(t, err)
	t.Cleanup(func() {
		_ = r.client.Close()
		<-r.served
	})
	return r
}

func (r *rig) begin(ctx context.Context, args, tags []string) (Write, error) {
	if err := r.onBegin(ctx); err != nil {
		return nil, err
	}
	r.note("begin %v %v", args, tags)
	return r, nil
}

func (r *rig) Record(_ context.Context, origin images.Origin, tags ...string) error {
	r.note("record %s %v", map[images.Origin]string{images.Local: "local", images.Registry: "pushed"}[origin], tags)
	return r.onRecord
}

func (r *rig) bring(_ context.Context, refs []string) bool {
	if r.brings {
		r.note("bring %v", refs)
	}
	return r.brings
}

func (r *rig) End() { r.note("end") }

func (r *rig) note(format string, args ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.log = append(r.log, fmt.Sprintf(format, args...))
}

func (r *rig) wantLog(want ...string) {
	r.t.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	equal(r.t, "log", r.log, want)
}

const ref = "the-build"

// open makes a call, and returns once the head of its answer has come.
func (r *rig) open(ctx context.Context, method string, body io.Reader) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://localhost"+method, body)
	if err != nil {
		return nil, err
	}
	req.Header = http.Header{"Te": {"trailers"}, "Buildkit-Controlapi-Buildid": {ref}}
	return r.client.RoundTrip(req)
}

// An outcome is how a call ended.
type outcome struct {
	Code          code
	Message, Body string
}

func outcomeOf(resp *http.Response, err error) outcome {
	if err != nil {
		return outcome{Message: err.Error()}
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		return outcome{Message: err.Error()}
	}
	get := func(name string) string { return cmp.Or(resp.Trailer.Get(name), resp.Header.Get(name)) }
	text, _ := url.PathUnescape(get("Grpc-Message"))
	return outcome{code(get(statusHeader)), text, string(body)}
}

func (r *rig) call(method string, fields ...[]byte) outcome {
	return outcomeOf(r.open(r.t.Context(), method, bytes.NewReader(frame(fields...))))
}

func (r *rig) start(method string, fields ...[]byte) <-chan outcome {
	done := make(chan outcome, 1)
	go func() { done <- r.call(method, fields...) }()
	return done
}

// answer ends a call on the engine.
func answer(w http.ResponseWriter, status code, body []byte) {
	_, _ = serve.Flushing(w).Write(body)
	w.Header().Set(http.TrailerPrefix+statusHeader, string(status))
}

func frame(fields ...[]byte) []byte {
	data := slices.Concat(fields...)
	return append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(data))), data...)
}

func field(number protowire.Number, parts ...[]byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), slices.Concat(parts...))
}

func text(number protowire.Number, value string) []byte { return field(number, []byte(value)) }

// entries encodes a map from keys and values in turn.
func entries(number protowire.Number, pairs ...string) (data []byte) {
	for pair := range slices.Chunk(pairs, 2) {
		data = append(data, field(number, text(1, pair[0]), text(2, pair[1]))...)
	}
	return data
}

func exporter(kind string, attrs ...string) []byte {
	return field(solveExporters, text(exporterType, kind), entries(exporterAttrs, attrs...))
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := gocmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}
