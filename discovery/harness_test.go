package discovery

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"crypto/sha256"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/sirupsen/logrus"
	logtest "github.com/sirupsen/logrus/hooks/test"
	"go.uber.org/goleak"

	"github.com/shoal-cluster/shoal/internal/store/identity"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var (
	secret      = bytes.Repeat([]byte{1}, secretSize)
	otherSecret = bytes.Repeat([]byte{2}, secretSize)
)

// keyOf returns the same key for the same name.
func keyOf(name string) ed25519.PrivateKey {
	seed := sha256.Sum256([]byte(name))
	return ed25519.NewKeyFromSeed(seed[:])
}

// background runs task until stop is called or the test ends.
func background(t *testing.T, task func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error, 1)
	go func() { done <- task(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			t.Errorf("stopped with %v, want nil", err)
		}
	})
	t.Cleanup(stop)
	return stop
}

// watcher records what a Source reports.
type watcher struct {
	mu   sync.Mutex
	sets [][]Entry
}

func watch(t *testing.T, source Source) *watcher {
	w := &watcher{}
	background(t, func(ctx context.Context) error {
		return source.Watch(ctx, func(entries []Entry) {
			w.mu.Lock()
			defer w.mu.Unlock()
			w.sets = append(w.sets, entries)
		})
	})
	return w
}

func (w *watcher) updates() [][]Entry {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.sets)
}

// sees returns an error unless the latest set is exactly that of members.
func (w *watcher) sees(members ...*running) error {
	updates := w.updates()
	if len(updates) == 0 {
		return fmt.Errorf("no update yet, want %v", entriesOf(members...))
	}
	if diff := cmp.Diff(entriesOf(members...), updates[len(updates)-1]); diff != "" {
		return fmt.Errorf("engines (-want +got):\n%s", diff)
	}
	return nil
}

// logbook records a log.
type logbook struct {
	*logrus.Logger
	hook *logtest.Hook
}

func newLogbook() logbook {
	logger, hook := logtest.NewNullLogger()
	return logbook{logger, hook}
}

// lines returns the lines logged at level, each with its error.
func (l logbook) lines(level logrus.Level) []string {
	var lines []string
	for _, entry := range l.hook.AllEntries() {
		if entry.Level == level {
			lines = append(lines, fmt.Sprint(entry.Message, " ", entry.Data[logrus.ErrorKey]))
		}
	}
	return lines
}

// warnedOnce returns an error unless there is one warning, and it has every phrase.
func (l logbook) warnedOnce(phrases ...string) error {
	warnings := l.lines(logrus.WarnLevel)
	lacks := func(phrase string) bool { return !strings.Contains(warnings[0], phrase) }
	if len(warnings) != 1 || slices.ContainsFunc(phrases, lacks) {
		return fmt.Errorf("warnings are %q, want one with %q", warnings, phrases)
	}
	return nil
}

// running is a member under test.
type running struct {
	*Gossip
	*watcher
	log    logbook
	config GossipConfig
	stop   func()
}

func start(t *testing.T, config GossipConfig, listen listenFunc) *running {
	t.Helper()
	log := newLogbook()
	config.Log = log
	g, err := newGossip(config, listen)
	must(t, err)
	return &running{Gossip: g, watcher: watch(t, g), log: log, config: config, stop: background(t, g.Run)}
}

func entriesOf(members ...*running) []Entry {
	entries := []Entry{}
	for _, m := range members {
		entries = append(entries, m.self.entry())
	}
	slices.SortFunc(entries, func(a, b Entry) int { return strings.Compare(a.ID, b.ID) })
	return entries
}

// together returns a check that the members see each other and nobody else.
func together(members ...*running) func() error {
	return func() error {
		for _, m := range members {
			if err := m.sees(members...); err != nil {
				return fmt.Errorf("at %s: %w", m.Addr(), err)
			}
		}
		return nil
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, phrase string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), phrase) {
		t.Fatalf("got error %v, want one with %q", err, phrase)
	}
}

// openTransport returns a transport that is receiving, and its port.
func openTransport(t *testing.T, listen listenFunc, bind netip.Addr, port int) (*transport, int) {
	t.Helper()
	network, err := listen(bind, port)
	must(t, err)
	format := newWire([secretSize]byte(secret))
	opened := newTransport(t.Context(), network, format, newAlerts(newLogbook()), func(netip.AddrPort) {})
	opened.open()
	return opened, network.port
}

func urlOf(secret []byte, seeds ...string) string {
	return GossipURL(identity.Token{GossipKey: [secretSize]byte(secret)}.Encode(), seeds)
}
