package compat

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	logtest "github.com/sirupsen/logrus/hooks/test"

	"github.com/shoal-cluster/shoal/discovery"
	"github.com/shoal-cluster/shoal/internal/manager/access"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/store/identity"
)

const (
	formatsPath = "testdata/formats"

	castFile          = "cast.json"
	managerFile       = "manager.tar.gz"
	agentFile         = "agent.tar.gz"
	contextFile       = "context.tar.gz"
	backupFile        = "shoal.backup"
	earlierBackupFile = "earlier.backup" // of the moment of the snapshot

	agentName, contextName = "fixture-engine", "ada"
)

// cast is what cannot be known of a fixture beforehand, such as what was drawn at random.
type cast struct {
	ManagerID, AgentID, JoinURL, ManagerURL string
	// AgentURL is the one that the agent joined by. In the first fixture JoinURL serves as well.
	AgentURL string
	// Format is that of the store. The first fixture does not state it.
	Format int
}

type fixture struct {
	cast
	folder string
}

func (f fixture) file(name string) string { return filepath.Join(f.folder, name) }

func eachFixture(t *testing.T, test func(*testing.T, fixture)) {
	casts, err := filepath.Glob(filepath.Join(formatsPath, "*", castFile))
	if len(casts) == 0 {
		t.Fatalf("%s has no fixture (error %v)", formatsPath, err)
	}
	for _, path := range casts {
		f := fixture{folder: filepath.Dir(path)}
		must(t, json.Unmarshal(readFile(t, path), &f.cast))
		t.Run(filepath.Base(f.folder), func(t *testing.T) { test(t, f) })
	}
}

// checkManager runs no manager, which would dial addresses that have since been given to others.
func (f fixture) checkManager(t *testing.T, path string, sets ...string) {
	t.Helper()
	s := openStore(t, path)
	agent, _ := s.Nodes.Get(f.AgentID)
	equal(t, "the manager's ID", s.Raft.ID(), f.ManagerID)
	equal(t, "the agent's name", agent.Name, agentName)
	checkFacts(t, s, f.Format, sets...)
	equal(t, "whether the secrets were replaced", len(s.Access.Successions()) == 1, f.Format >= 2)
	must(t, s.Builders.Put(t.Context(), "today", f.AgentID))
}

func TestManagersFolderOpens(t *testing.T) {
	eachFixture(t, func(t *testing.T, f fixture) {
		dir := unpack(t, f.file(managerFile))
		equal(t, "the join URL", shoal(t, "token", "--data-dir", dir), f.JoinURL)
		equal(t, "the managers' URL", shoal(t, "token", "--manager", "--data-dir", dir), f.ManagerURL)
		f.checkManager(t, dir, inSnapshot, inLog)
	})
}

func TestBackupIsRestored(t *testing.T) {
	eachFixture(t, func(t *testing.T, f fixture) {
		dir, earlier := t.TempDir(), t.TempDir()
		shoal(t, "restore", "--data-dir", dir, f.file(backupFile))
		equal(t, "whether the join URL is the old one", shoal(t, "token", "--data-dir", dir) == f.JoinURL, false)
		reinstate(t, dir)
		equal(t, "the join URL", shoal(t, "token", "--data-dir", dir), f.JoinURL)
		f.checkManager(t, dir, inSnapshot, inLog)

		shoal(t, "restore", "--data-dir", earlier, f.file(earlierBackupFile))
		reinstate(t, earlier)
		f.checkManager(t, earlier, inSnapshot)
	})
}

// reinstate undoes what a restore does to the contexts, the tasks and the join token.
func reinstate(t *testing.T, path string) {
	t.Helper()
	dir, _ := openNode(t, path)
	s := openStore(t, path)
	restoration, _ := s.Restored()
	for _, grant := range s.Access.Grants() {
		equal(t, "whether a restored context is suspended", grant.Suspended, true)
		grant.Suspended = false
		must(t, s.Access.PutGrant(t.Context(), grant))
	}
	for _, task := range s.Tasks.All() {
		task.Unconfirmed = false
		must(t, s.Tasks.Change(t.Context(), store.TaskChange{Put: &task}))
	}
	must(t, s.Access.PutRotation(t.Context(), restoration.Rotation))
	must(t, errors.Join(dir.KeepRotation(restoration.Rotation), s.Close()))
}

func tokenIn(t *testing.T, url string) string {
	token, _, err := discovery.ParseGossipURL(url)
	must(t, err)
	return token
}

func TestURLsHoldTheClustersSecrets(t *testing.T) {
	eachFixture(t, func(t *testing.T, f fixture) {
		dir, _ := openNode(t, unpack(t, f.file(managerFile)))
		authority, err := dir.Authority()
		must(t, err)
		token, err := identity.ParseToken(tokenIn(t, f.JoinURL))
		must(t, err)
		equal(t, "the join token", token, authority.RotatedToken(inLog))
		given, err := identity.ParseManagerToken(tokenIn(t, f.ManagerURL))
		must(t, err)
		equal(t, "a further manager's join token", given.RotatedToken(inLog), token)
		equal(t, "its generation", given.Generation(), authority.Generation())
	})
}

func peersFiles(t *testing.T, dir string) []string {
	paths, err := filepath.Glob(filepath.Join(dir, "peers-*"))
	must(t, err)
	return paths
}

var loopbackAddr = regexp.MustCompile(`127\.0\.0\.1:\d+`)

func TestAgentIsTheSameNodeAndSeeksItsPeers(t *testing.T) {
	eachFixture(t, func(t *testing.T, f fixture) {
		dir := unpack(t, f.file(agentFile))
		_, id := openNode(t, dir)
		equal(t, "the agent's ID", id, f.AgentID)

		// The test's own ports take the place of those that the manager had.
		peer, seed, path := listen(t), listen(t), peersFiles(t, dir)[0]
		must(t, os.WriteFile(path, loopbackAddr.ReplaceAll(readFile(t, path), []byte(peer.Addr().String())), 0o600))
		go hangUpOnAll(seed)
		url := loopbackAddr.ReplaceAllString(cmp.Or(f.AgentURL, f.JoinURL), seed.Addr().String())
		startMember(t, "join", url, "--data-dir", dir, "--engine", newEngine(t))

		must(t, peer.(*net.TCPListener).SetDeadline(time.Now().Add(time.Minute)))
		call, err := peer.Accept()
		must(t, err)
		must(t, call.Close())
		go hangUpOnAll(peer)
	})
}

func hangUpOnAll(listener net.Listener) {
	for call, err := listener.Accept(); err == nil; call, err = listener.Accept() {
		_ = call.Close()
	}
}

func TestContextIsLetIn(t *testing.T) {
	eachFixture(t, func(t *testing.T, f fixture) {
		files := filepath.Join(unpack(t, f.file(contextFile)), "tls", "docker")
		certificate, err := tls.LoadX509KeyPair(filepath.Join(files, "cert.pem"), filepath.Join(files, "key.pem"))
		must(t, err)
		config := &tls.Config{Certificates: []tls.Certificate{certificate}, RootCAs: x509.NewCertPool()}
		config.RootCAs.AppendCertsFromPEM(readFile(t, filepath.Join(files, "ca.pem")))

		client := http.Client{Transport: &http.Transport{TLSClientConfig: config, DisableKeepAlives: true}}
		answer, err := client.Get(openGate(t, unpack(t, f.file(managerFile))))
		must(t, err)
		defer answer.Body.Close()
		name, err := io.ReadAll(answer.Body)
		must(t, err)
		equal(t, "the caller", string(name), contextName)
	})
}

// openGate returns the URL of a manager's port for contexts, which tells each its name.
func openGate(t *testing.T, path string) (url string) {
	dir, _ := openNode(t, path)
	log, _ := logtest.NewNullLogger()
	gate := access.NewGate(access.Config{
		Store: openStore(t, path), Authority: dir.Authority, Bind: netip.MustParseAddr("127.0.0.1"), Log: log,
	})
	server := &http.Server{Handler: gate.Guard(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, strings.TrimPrefix(access.CallerOf(r).Name, "context "))
	}))}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var serving sync.WaitGroup
	t.Cleanup(func() {
		_ = server.Close()
		serving.Wait()
	})
	must(t, gate.Run(ctx, func(_ context.Context, port net.Listener) error {
		url = "https://" + port.Addr().String()
		serving.Go(func() { _ = server.Serve(port) })
		return nil
	}))
	return url
}
