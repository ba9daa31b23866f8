package agent

import (
	"archive/tar"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

type object = map[string]any

// fakeEngine has one volume, v, and one container, theContainer. Its fields may be set between calls, or under mu.
type fakeEngine struct {
	root      string
	destroyed chan string

	mu       sync.Mutex
	volume   object
	security []string
	inspect  object // nil once the container has gone
	changes  []object
	export   []tar.Header
	stats    map[string]object
	logs     []string // the nth was printed n seconds after logsFrom; one that begins with "!" went to stderr
	logsFrom int64
	override map[string]http.HandlerFunc // by the last element of the path
	calls    []string
	unpacked []string
}

var theContainer = strings.Repeat("c", 64)

func startFakeEngine(t testing.TB) (*fakeEngine, *Engine) {
	e := &fakeEngine{root: t.TempDir(), destroyed: make(chan string), override: map[string]http.HandlerFunc{}}
	e.volume = object{"Driver": "local", "Mountpoint": e.file(""), "Labels": object{"shoal.move": "m"}}
	e.inspect = object{"Id": theContainer}
	if err := os.Mkdir(e.file(""), 0o755); err != nil {
		t.Fatal(err)
	}
	server := httptest.NewServer(e)
	t.Cleanup(server.Close)
	return e, must(ParseEngine("tcp://" + server.Listener.Addr().String()))
}

func (e *fakeEngine) file(name string) string { return filepath.Join(e.root, "v", name) }

func (e *fakeEngine) locked(f func()) {
	e.mu.Lock()
	defer e.mu.Unlock()
	f()
}

func (e *fakeEngine) hasPrinted(from int64, lines ...string) {
	e.locked(func() {
		e.inspect["State"], e.logs, e.logsFrom = object{"StartedAt": time.Unix(from, 0)}, lines, from
	})
}

func (e *fakeEngine) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	route := filepath.Base(r.URL.Path)
	var override http.HandlerFunc
	e.locked(func() { e.calls, override = append(e.calls, route), e.override[route] })
	switch {
	case override != nil:
		override(w, r)
	case route == "events":
		for http.NewResponseController(w).Flush() == nil {
			select {
			case id := <-e.destroyed:
				writeJSON(w, object{"Actor": object{"ID": id}})
			case <-r.Context().Done():
				return
			}
		}
	default:
		e.locked(func() { e.answer(w, r, route) })
	}
}

func (e *fakeEngine) answer(w http.ResponseWriter, r *http.Request, route string) {
	switch {
	case route == "info":
		writeJSON(w, object{"DockerRootDir": e.root, "SecurityOptions": e.security})
	case route == "v":
		writeJSON(w, e.volume)
	case e.inspect == nil || !strings.Contains(r.URL.Path, theContainer):
		http.Error(w, `{"message":"No such container"}`, http.StatusNotFound)
	case route == "json":
		writeJSON(w, e.inspect)
	case route == "changes":
		writeJSON(w, e.changes)
	case route == "export":
		archive := tar.NewWriter(w)
		for _, header := range e.export {
			_ = archive.WriteHeader(&header)
		}
		_ = archive.Close()
	case route == "archive" && r.Method == http.MethodHead:
		stat, ok := e.stats[r.FormValue("path")]
		if !ok {
			stat = object{"mode": fs.ModeDir}
		}
		w.Header().Set("X-Docker-Container-Path-Stat", base64.StdEncoding.EncodeToString([]byte(rawjson.Encode(stat))))
	case route == "archive":
		archive := tar.NewReader(r.Body)
		for header, err := archive.Next(); err == nil; header, err = archive.Next() {
			e.unpacked = append(e.unpacked, header.Name)
		}
	case route == "logs":
		e.writeLogs(w, r)
	}
}

// writeLogs knows nothing of since and until.
func (e *fakeEngine) writeLogs(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/vnd.docker.multiplexed-stream")
	tail, err := strconv.Atoi(r.FormValue("tail"))
	for i, line := range e.logs {
		stream, key := byte(1), "stdout"
		if line[0] == '!' {
			stream, key = 2, "stderr"
		}
		if err == nil && i < len(e.logs)-tail || r.FormValue(key) == "" {
			continue
		}
		if r.FormValue("details") != "" {
			line = "k=v " + line
		}
		if r.FormValue("timestamps") != "" {
			line = time.Unix(e.logsFrom+int64(i), 0).UTC().Format("2006-01-02T15:04:05.000000000Z ") + line
		}
		_, _ = fmt.Fprintf(w, "%s%s", binary.BigEndian.AppendUint32([]byte{stream, 0, 0, 0}, uint32(len(line))), line)
	}
}

// readLine returns the content of the next frame.
func readLine(r io.Reader) (string, error) {
	var header [8]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return "", err
	}
	line := make([]byte, binary.BigEndian.Uint32(header[4:]))
	_, err := io.ReadFull(r, line)
	return string(line), err
}
