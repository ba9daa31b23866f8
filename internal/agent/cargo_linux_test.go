package agent

import (
	"archive/tar"
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"io/fs"
	"math/rand/v2"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/shoal-cluster/shoal/internal/store/identity"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
)

var (
	aVolume    = Cargo{Volume: "v"}
	aContainer = Cargo{Container: theContainer}
)

type carrier struct {
	runningAgent
	*fakeEngine
}

func (c carrier) node() Node { return Node{c.id, c.addr} }

type twoCarriers struct {
	client   *Client
	from, to carrier
}

func startCarriers(t *testing.T) twoCarriers {
	authority, client := newCluster()
	client.silence = testSilence
	start := func() carrier {
		fake, engine := startFakeEngine(t)
		config := Config{Token: authority.Token(), Engine: engine, LogsFolder: filepath.Join(t.TempDir(), "logs")}
		return carrier{startAgent(t, config), fake}
	}
	return twoCarriers{client, start(), start()}
}

func (c twoCarriers) transfer(cargo Cargo) Transfer {
	return Transfer{From: c.from.node(), To: c.to.node(), Cargo: cargo, Into: cargo, Move: "m"}
}

func (c twoCarriers) carry(t *testing.T, cargo Cargo) error {
	_, err := c.client.Carry(t.Context(), c.transfer(cargo), nil)
	return err
}

func wantBlame(t *testing.T, err, side error, text string) {
	t.Helper()
	wantError(t, err, text)
	if !errors.Is(err, side) || errors.Is(err, ErrSource) && errors.Is(err, ErrTarget) {
		t.Errorf("error = %v, want it marked only with %q", err, side)
	}
}

func wantEqual[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func TestCarryAVolume(t *testing.T) {
	c := startCarriers(t)
	content := make([]byte, 3<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	wantEqual(t, "error", os.WriteFile(c.from.file("f"), content, 0o600), nil)
	weight := must(c.client.Weigh(t.Context(), c.from.node(), aVolume, 0))

	var progress int64
	digest := must(c.client.Carry(t.Context(), c.transfer(aVolume), func(bytes int64) { progress = bytes }))
	wantEqual(t, "weight", weight, Weight{Bytes: 3 << 20, Digest: digest})
	if !bytes.Equal(must(os.ReadFile(c.to.file("f"))), content) || progress < weight.Bytes {
		t.Errorf("the copy differs, or a progress of %d is too little", progress)
	}
}

func TestVolumesThatAreRefused(t *testing.T) {
	for text, test := range map[string]struct {
		side  error
		spoil func(*fakeEngine)
	}{
		"not made for this move": {ErrTarget, func(e *fakeEngine) { e.volume["Labels"] = object{"shoal.move": "x"} }},
		"userns-remap":           {ErrTarget, func(e *fakeEngine) { e.security = []string{"name=userns"} }},
		"is not a folder in it":  {ErrTarget, func(e *fakeEngine) { e.volume["Mountpoint"] = t.TempDir() }},
		"not a plain local":      {ErrSource, func(e *fakeEngine) { e.volume["Options"] = object{"device": "tmpfs"} }},
		"cannot see its host's":  {ErrSource, func(e *fakeEngine) { e.volume["Mountpoint"] = e.file("missing") }},
	} {
		t.Run(text, func(t *testing.T) {
			c := startCarriers(t)
			wantEqual(t, "error", os.WriteFile(c.to.file("precious"), nil, 0o600), nil)
			e := map[error]*fakeEngine{ErrSource: c.from.fakeEngine, ErrTarget: c.to.fakeEngine}[test.side]
			e.locked(func() { test.spoil(e) })
			wantBlame(t, c.carry(t, aVolume), test.side, text)
			must(os.Stat(c.to.file("precious")))
		})
	}
}

func TestWhichAgentsCarry(t *testing.T) {
	authority, client := newCluster()
	_, engine := startFakeEngine(t)
	for folder, want := range map[string]bool{"": false, t.TempDir(): true} {
		a := startAgent(t, Config{Token: authority.Token(), Engine: engine, LogsFolder: folder})
		wantEqual(t, "Carries", must(client.Introduce(t.Context(), a.id, a.addr, "")).Carries, want)
		if _, err := client.Weigh(t.Context(), Node{a.id, a.addr}, aVolume, 0); !want {
			wantError(t, err, "takes no part in moves")
		}
	}
}

func TestAgentWithoutTheRouteIsTooOld(t *testing.T) {
	authority, client := newCluster()
	a := startAgent(t, Config{Token: authority.Token()})
	node := Node{a.id, a.addr}
	_, weighing := follow[Weight](t.Context(), client, node, "/shoal/v1/later", 0, nil)
	_, reading := client.Logs(t.Context(), node, theContainer, "", nil, false) //nolint:bodyclose // It fails.
	if !errors.Is(weighing, ErrProtocol) || !errors.Is(reading, ErrProtocol) {
		t.Errorf("errors = %v and %v, want ErrProtocol", weighing, reading)
	}
}

func TestATicketIsGoodOnceForOneNodeAndAMinute(t *testing.T) {
	c := startCarriers(t)
	issue := func(holder string, age time.Duration) string {
		return must(c.from.tickets.issue(ticketQuestion{Cargo: aVolume, Holder: holder}, time.Now().Add(-age)))
	}
	fetch := func(ticket string) error {
		question := fetchQuestion{c.from.node(), ticket, aVolume, "m"}
		_, err := follow[string](t.Context(), c.client, c.to.node(), fetchPath, question, nil)
		return err
	}
	wantBlame(t, fetch(issue("another", 0)), ErrSource, "no ticket") // The handshake fails.

	issue(c.to.id, 0) // From now on it succeeds.
	used := issue(c.to.id, 0)
	wantEqual(t, "error", fetch(used), nil)
	for _, ticket := range []string{used, "", issue("another", 0), issue(c.to.id, ticketLife)} {
		wantBlame(t, fetch(ticket), ErrSource, "no ticket")
	}
}

func TestATicketOpensNoOtherProtocol(t *testing.T) {
	c := startCarriers(t)
	key := identity.NewKey()
	must(c.from.tickets.issue(ticketQuestion{Cargo: aVolume, Holder: identity.KeyID(key)}, time.Now()))
	certs := []tls.Certificate{must(identity.NodeCertificate(key))}
	for _, protocol := range []string{controlProtocol, engineProtocol, loopbackProtocol} {
		conn := must(dialNode(t.Context(), c.from.id, c.from.addr, protocol, certs))
		if _, err := conn.Read(make([]byte, 1)); !isAlert(err, alertBadCertificate) {
			t.Errorf("%s: error = %v, want a refusal", protocol, err)
		}
		_ = conn.Close()
	}
}

// stall has a route wait until its caller gives up.
func (e *fakeEngine) stall(route string) (called, abandoned chan struct{}) {
	called, abandoned = make(chan struct{}), make(chan struct{})
	e.locked(func() {
		e.override[route] = func(_ http.ResponseWriter, r *http.Request) {
			close(called)
			<-r.Context().Done()
			close(abandoned)
		}
	})
	return called, abandoned
}

// cable relays connections to addr, and drops all their bytes in silence once it is cut.
func cable(t *testing.T, addr string) (_ string, cut *atomic.Bool) {
	cut = new(atomic.Bool)
	relay := startEngine(t, "tcp", func(near net.Conn) {
		far := must(net.Dial("tcp", addr))
		defer far.Close()
		defer context.AfterFunc(t.Context(), func() { _, _ = near.Close(), far.Close() })()
		pass := func(to, from net.Conn) {
			buffer := make([]byte, 1<<16)
			for n, err := from.Read(buffer); err == nil; n, err = from.Read(buffer) {
				if !cut.Load() {
					_, _ = to.Write(buffer[:n])
				}
			}
		}
		var both sync.WaitGroup
		both.Go(func() { pass(far, near) })
		pass(near, far)
		both.Wait()
	})
	return relay.address, cut
}

func TestCutHostEndsATransfer(t *testing.T) {
	for _, side := range []error{ErrSource, ErrTarget} {
		t.Run(side.Error(), func(t *testing.T) {
			t.Parallel()
			c := startCarriers(t)
			transfer := c.transfer(aContainer)
			node := map[error]*Node{ErrSource: &transfer.From, ErrTarget: &transfer.To}[side]
			var cut *atomic.Bool
			node.Addr, cut = cable(t, node.Addr)
			called, abandoned := c.from.stall("changes")
			go func() { <-called; cut.Store(true) }()

			_, err := c.client.Carry(t.Context(), transfer, nil)
			wantBlame(t, err, side, "nothing has come from it")
			if errors.Is(side, ErrSource) {
				<-abandoned
			}
		})
	}
}

func TestSlowTransferLastsUntilItsContextEnds(t *testing.T) {
	t.Parallel()
	c := startCarriers(t)
	_, abandoned := c.from.stall("changes")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var lasted time.Duration
	_, err := c.client.Carry(ctx, c.transfer(aContainer), func(int64) {
		if lasted += beatInterval; lasted > testSilence*3/2 {
			cancel()
		}
	})
	if !errors.Is(err, context.Canceled) {
		t.Errorf("error = %v, want the context's", err)
	}
	<-abandoned
}

func TestWeighAContainer(t *testing.T) {
	c := startCarriers(t)
	weigh := func() (Weight, error) { return c.client.Weigh(t.Context(), c.from.node(), aContainer, 0) }
	wantEqual(t, "weight", must(weigh()), Weight{Empty: true})
	c.from.locked(func() { wantEqual(t, "calls", c.from.fakeEngine.calls, []string{"changes", "json"}) })

	c.from.hasPrinted(0, "line")
	if weight := must(weigh()); weight.Empty || weight.Bytes == 0 {
		t.Errorf("with logs, the weight is %+v", weight)
	}

	c.from.locked(func() {
		c.from.override["logs"] = func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, "does not support reading", http.StatusNotImplemented)
		}
	})
	_, weighing := weigh()
	for _, err := range []error{weighing, c.carry(t, aContainer)} {
		if wantError(t, err, "does not support reading"); !errors.Is(err, ErrLogsUnreadable) {
			t.Errorf("error = %v, want ErrLogsUnreadable", err)
		}
	}
	transfer := c.transfer(aContainer)
	transfer.SkipLogs = true
	must(c.client.Carry(t.Context(), transfer, nil))
}

func TestWhatReachesTheCopy(t *testing.T) {
	folder := func(name string) tar.Header { return tar.Header{Name: name, Typeflag: tar.TypeDir} }
	file := func(name string) tar.Header { return tar.Header{Name: name, Typeflag: tar.TypeReg} }
	link := tar.Header{Name: "link", Typeflag: tar.TypeSymlink, Linkname: "/run/bound"}
	type entries = []tar.Header
	for name, test := range map[string]struct {
		export   entries
		more     object // a change that is not in the export
		unpacked []string
		refusal  string
	}{
		"nothing in a mount": {
			export:   entries{folder("run"), folder("run/bound"), file("run/bound/f"), file("run/f")},
			more:     object{"Path": "/run/bound/gone", "Kind": 2},
			unpacked: []string{"run", "run/f"},
		},
		"no socket":           {more: object{"Path": "/socket"}},
		"an omitted file":     {more: object{"Path": "/f"}, refusal: "leaves /f out"},
		"through a new link":  {export: entries{link, file("link/f")}, refusal: "without its folder"},
		"through an old link": {export: entries{file("var/run/bound/f")}, refusal: "without its folder"},
		"twice":               {export: entries{folder("link"), link, file("f")}, refusal: "twice"},
		"over a mount":        {export: entries{file("run")}, refusal: "has a mount in it"},
		"deleting a mount":    {more: object{"Path": "/run", "Kind": 2}, refusal: "has a mount in it"},
		"an ignored deletion": {more: object{"Path": "/f", "Kind": 2}, refusal: "lacks the change to /f"},
	} {
		t.Run(name, func(t *testing.T) {
			c := startCarriers(t)
			c.from.locked(func() {
				c.from.export, c.from.stats = test.export, map[string]object{"/socket": {"mode": fs.ModeSocket}}
				for _, header := range test.export {
					c.from.changes = append(c.from.changes, object{"Path": "/" + header.Name})
				}
				if test.more != nil {
					c.from.changes = append(c.from.changes, test.more)
				}
			})
			c.to.locked(func() {
				c.to.inspect["Mounts"] = []object{{"Destination": "/var/run/bound"}}
				c.to.stats = map[string]object{"/var/run": {"linkTarget": "/run"}}
				for _, name := range test.unpacked {
					c.to.changes = append(c.to.changes, object{"Path": "/" + name})
				}
			})
			if err := c.carry(t, aContainer); test.refusal != "" {
				wantError(t, err, test.refusal)
			} else {
				wantEqual(t, "error", err, nil)
				c.to.locked(func() { wantEqual(t, "entries", c.to.unpacked, test.unpacked) })
			}
		})
	}
}

func TestOnlyAStoppedContainerGoesOnlyIntoANewOne(t *testing.T) {
	c := startCarriers(t)
	c.from.locked(func() { c.from.inspect["State"] = object{"Running": true} })
	wantBlame(t, c.carry(t, aContainer), ErrSource, "is running")
	c.to.hasPrinted(1)
	wantBlame(t, c.carry(t, aContainer), ErrTarget, "has run")
}

func (c twoCarriers) openLogs(t *testing.T, id, query string, onlyKept bool) *http.Response {
	response := must(c.client.Logs(t.Context(), c.to.node(), id, "1.45", must(url.ParseQuery(query)), onlyKept))
	t.Cleanup(func() { _ = response.Body.Close() })
	return response
}

//nolint:bodyclose // openLogs does.
func TestKeptLogsComeFirst(t *testing.T) {
	c := startCarriers(t)
	c.from.hasPrinted(10, "a", "!b", "c")
	wantEqual(t, "error", c.carry(t, aContainer), nil)
	c.to.hasPrinted(20, "!d", "e")
	const both = "stdout=1&stderr=1"
	for query, want := range map[string]string{
		both: "a !b c !d e", "stdout=1": "a c e", "stderr=1": "!b !d",
		both + "&tail=0": "", both + "&tail=2": "!d e", both + "&tail=3": "c !d e", both + "&tail=9": "a !b c !d e",
		"stdout=1&tail=4": "c e", both + "&since=11": "!b c !d e", both + "&since=11.5": "c !d e",
		both + "&kept": "a !b c", both + "&kept&tail=1": "c", both + "&kept&until=11": "a !b",
		"stderr=1&kept&details=1": "k=v !b", "stderr=1&kept&timestamps=1": "1970-01-01T00:00:11.000000000Z !b",
	} {
		response := c.openLogs(t, theContainer, query, strings.Contains(query, "kept"))
		wantEqual(t, "type", response.Header.Get("Content-Type"), "application/vnd.docker.multiplexed-stream")
		var lines []string
		for line, err := readLine(response.Body); !errors.Is(err, io.EOF); line, err = readLine(response.Body) {
			lines = append(lines, must(line, err))
		}
		wantEqual(t, query, strings.Join(lines, " "), want)
	}
	wantEqual(t, "status", c.openLogs(t, "../other", both, false).StatusCode, http.StatusNotFound)
}

//nolint:bodyclose // openLogs does.
func TestFollowedLogsArriveAtOnceAndShowACut(t *testing.T) {
	c := startCarriers(t)
	c.from.hasPrinted(10, "old")
	wantEqual(t, "error", c.carry(t, aContainer), nil)
	crash := make(chan struct{})
	c.to.locked(func() {
		c.to.override["logs"] = func(w http.ResponseWriter, _ *http.Request) {
			_ = http.NewResponseController(w).Flush()
			<-crash
			panic(http.ErrAbortHandler)
		}
	})
	response := c.openLogs(t, theContainer, "stdout=1&follow=1", false)
	body := bufio.NewReader(response.Body)
	wantEqual(t, "line", must(readLine(body)), "old")
	wantEqual(t, "a type that the engine did not give", response.Header.Get("Content-Type"), "")
	close(crash)
	if _, err := io.ReadAll(body); err == nil {
		t.Error("logs that were cut off look complete")
	}
}

func TestKeptLogsGoWithTheirContainer(t *testing.T) {
	c := startCarriers(t)
	var sweeping sync.WaitGroup
	t.Cleanup(sweeping.Wait)
	sweeping.Go(func() { _ = c.to.SweepLogs(t.Context()) })
	folder := c.to.config.LogsFolder
	c.from.hasPrinted(10, "line")
	wantEqual(t, "error", c.carry(t, aContainer), nil)
	wantEqual(t, "mode", must(os.Stat(filepath.Join(folder, theContainer))).Mode(), 0o600)

	c.to.locked(func() { c.to.override["json"] = http.NotFound }) // This is not the engine's own word.
	c.to.destroyed <- theContainer
	await.Equal(t, "whether the agent has begun again", true, func() (again bool) {
		c.to.locked(func() { again = strings.Count(strings.Join(c.to.fakeEngine.calls, " "), "events") > 1 })
		return again
	})
	must(os.Stat(filepath.Join(folder, theContainer)))

	c.to.locked(func() { c.to.inspect, c.to.override["json"] = nil, nil })
	await.Equal(t, "kept files", 0, func() int { return len(must(os.ReadDir(folder))) })
}
