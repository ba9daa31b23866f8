package simengine_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/docker/docker/pkg/stdcopy"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
)

// A session is one test's conversation with an engine, real or simulated, in
// plain HTTP. Requests are written as "METHOD /path".
type session struct {
	t       *testing.T
	addr    net.Addr
	release // only in TestContract
}

func serve(t *testing.T, opts simengine.Options) (*simengine.Engine, session) {
	opts.Root = filepath.Join(t.TempDir(), "docker")
	engine := simengine.New(opts)
	server := httptest.NewServer(engine)
	t.Cleanup(server.Close)
	t.Cleanup(engine.Close)
	return engine, session{t: t, addr: server.Listener.Addr()}
}

func (s session) dial(ctx context.Context, _, _ string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, s.addr.Network(), s.addr.String())
}

func (s session) request(line string, body ...string) *http.Request {
	s.t.Helper()
	method, path, _ := strings.Cut(line, " ")
	// Not the test's context, which has ended by the time of its clean-up.
	r, err := http.NewRequestWithContext(context.WithoutCancel(s.t.Context()), method, "http://engine"+path,
		strings.NewReader(strings.Join(body, "")))
	if err != nil {
		s.t.Fatal(err)
	}
	r.Header.Set("Content-Type", "application/json")
	return r
}

func (s session) send(r *http.Request) (*http.Response, error) {
	return (&http.Transport{DialContext: s.dial, DisableKeepAlives: true}).RoundTrip(r)
}

// open returns as soon as the head of the answer has come.
func (s session) open(line string, body ...string) *http.Response {
	s.t.Helper()
	response, err := s.send(s.request(line, body...))
	if err != nil {
		s.t.Fatalf("%s: %v", line, err)
	}
	s.t.Cleanup(func() { _ = response.Body.Close() })
	return response
}

func (s session) call(line string, body ...string) answer {
	s.t.Helper()
	return s.read(s.open(line, body...))
}

func (s session) read(response *http.Response) answer {
	s.t.Helper()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		s.t.Fatalf("%s: %v", response.Request.URL, err)
	}
	return answer{s.t, response, string(body)}
}

// create makes a busybox container with further fields, such as `"Cmd":["true"]`.
func (s session) create(name string, fields ...string) (id string) {
	s.t.Helper()
	return s.call("POST /containers/create?name="+name, busybox(fields...)).is(201).get("Id")
}

func (s session) run(name string, fields ...string) (id string) {
	s.t.Helper()
	id = s.create(name, fields...)
	s.call("POST /containers/" + id + "/start").is(204)
	return id
}

func (s session) inspect(name string) answer {
	s.t.Helper()
	return s.call("GET /containers/" + name + "/json").is(200)
}

// hijack makes a call that turns its connection into a raw stream.
func (s session) hijack(upgrade bool, line string, body ...string) rawStream {
	s.t.Helper()
	conn, err := s.dial(s.t.Context(), "", "")
	if err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(func() { _ = conn.Close() })
	r := s.request(line, body...)
	if upgrade {
		r.Header.Set("Connection", "Upgrade")
		r.Header.Set("Upgrade", "tcp")
	}
	if err := r.Write(conn); err != nil {
		s.t.Fatal(err)
	}
	output := bufio.NewReader(conn)
	response, err := http.ReadResponse(output, r)
	if err != nil {
		s.t.Fatal(err)
	}
	return rawStream{answer{t: s.t, response: response}, conn, output}
}

type rawStream struct {
	answer
	conn   net.Conn
	output io.Reader
}

// converse sends all of stdin, and returns the answer with all output as its body.
func (r rawStream) converse(stdin string) answer {
	r.t.Helper()
	if _, err := io.WriteString(r.conn, stdin); err != nil {
		r.t.Fatal(err)
	}
	if err := r.conn.(interface{ CloseWrite() error }).CloseWrite(); err != nil {
		r.t.Fatal(err)
	}
	output, err := io.ReadAll(r.output)
	if err != nil {
		r.t.Fatal(err)
	}
	r.body = string(output)
	return r.answer
}

type answer struct {
	t        *testing.T
	response *http.Response
	body     string
}

func (a answer) String() string {
	return a.response.Request.Method + " " + a.response.Request.URL.RequestURI()
}

func (a answer) is(status int) answer {
	a.t.Helper()
	if a.response.StatusCode != status {
		a.t.Fatalf("%s: status %d, want %d: %s", a, a.response.StatusCode, status, a.body)
	}
	return a
}

// refuses checks an error's status and a part of its message.
func (a answer) refuses(status int, wording string) {
	a.t.Helper()
	if a.response.StatusCode != status || !strings.Contains(a.get("message"), wording) {
		a.t.Errorf("%s: got %d %s\nwant %d %s", a, a.response.StatusCode, a.body, status, wording)
	}
}

func (a answer) get(path string) string { return gjson.Get(a.body, path).String() }

// has checks the value at a gjson path.
func (a answer) has(path, want string) answer {
	a.t.Helper()
	if got := a.get(path); got != want {
		a.t.Errorf("%s: %s is %s, want %s", a, path, got, want)
	}
	return a
}

func (a answer) hasHeader(name, want string) answer {
	a.t.Helper()
	if got := a.response.Header.Get(name); got != want {
		a.t.Errorf("%s: header %s is %q, want %q", a, name, got, want)
	}
	return a
}

func (a answer) says(want string) {
	a.t.Helper()
	if a.body != want {
		a.t.Errorf("%s: body %q, want %q", a, a.body, want)
	}
}

// prints checks a body that is framed into stdout and stderr.
func (a answer) prints(wantOut, wantErr string) {
	a.t.Helper()
	var stdout, stderr strings.Builder
	if _, err := stdcopy.StdCopy(&stdout, &stderr, strings.NewReader(a.body)); err != nil {
		a.t.Fatalf("%s: %v", a, err)
	}
	if stdout.String() != wantOut || stderr.String() != wantErr {
		a.t.Errorf("%s: printed %q and %q, want %q and %q", a, &stdout, &stderr, wantOut, wantErr)
	}
}

const sleeper = `"Cmd":["sleep","600"]`

func script(text string) string { return fmt.Sprintf(`"Cmd":["sh","-c",%q]`, text) }

func busybox(fields ...string) string {
	return "{" + strings.Join(append([]string{`"Image":"busybox"`}, fields...), ",") + "}"
}

func filter(key string, values ...string) string {
	return "filters=" + url.QueryEscape(fmt.Sprintf(`{%q:["%s"]}`, key, strings.Join(values, `","`)))
}

func now() string {
	t := time.Now()
	return fmt.Sprintf("%d.%09d", t.Unix(), t.Nanosecond())
}
