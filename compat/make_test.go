package compat

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/json"
	"flag"
	"io"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/shoal-cluster/shoal/internal/cli"
	"github.com/shoal-cluster/shoal/internal/manager/access"
	"github.com/shoal-cluster/shoal/internal/observe/report"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/store/datadir"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
)

var newFixture = flag.String("fixture", "", "make a fixture of this `name` in "+formatsPath)

func TestMakeFixture(t *testing.T) {
	if *newFixture == "" {
		t.Skip("only -fixture NAME makes one")
	}
	founder, agent, manager := t.TempDir(), t.TempDir(), t.TempDir()
	agentURL := runCluster(t, founder, agent)

	// A restore is the way to have a snapshot, short of thousands of writes.
	s := openStore(t, founder)
	writeFacts(t, s, inSnapshot)
	must(t, s.Close())
	first := filepath.Join(t.TempDir(), "backup")
	shoal(t, "backup", "--data-dir", founder, first)
	shoal(t, "restore", "--data-dir", manager, first)
	reinstate(t, manager)

	dir, managerID := openNode(t, manager)
	_, agentID := openNode(t, agent)
	s = openStore(t, manager)
	writeFacts(t, s, inLog)
	bundle := issueContext(t, dir, s)
	must(t, dir.KeepRotation(s.Access.Rotation()))
	must(t, s.Close())

	known, err := json.MarshalIndent(cast{
		ManagerID: managerID, AgentID: agentID, AgentURL: agentURL, Format: store.NewestFormat,
		JoinURL: shoal(t, "token", "--data-dir", manager), ManagerURL: shoal(t, "token", "--manager", "--data-dir", manager),
	}, "", "\t")
	must(t, err)
	files := map[string][]byte{
		castFile: append(known, '\n'), managerFile: pack(t, manager),
		agentFile: pack(t, agent), contextFile: compress(t, bundle),
		backupFile: []byte(shoal(t, "backup", "--data-dir", manager, "-")), earlierBackupFile: readFile(t, first),
	}
	folder := filepath.Join(formatsPath, *newFixture)
	must(t, os.Mkdir(folder, 0o755)) // which fails rather than rewrite one
	for name, data := range files {
		must(t, os.WriteFile(filepath.Join(folder, name), data, 0o644))
	}
}

func newEngine(t *testing.T) (url string) {
	engine := simengine.New(simengine.Options{Name: agentName})
	server := httptest.NewServer(engine)
	t.Cleanup(func() {
		engine.Close()
		server.Close()
	})
	return "tcp://" + server.Listener.Addr().String()
}

// runCluster runs a manager and an agent until they know and remember each other, and then replaces the secrets.
func runCluster(t *testing.T, manager, agent string) (agentURL string) {
	awaitHealth := func(dir string) {
		await.Equal(t, "the status of shoal health", 0, func() int {
			return cli.Run(t.Context(), []string{"health", "--data-dir", dir}, io.Discard, io.Discard)
		})
	}
	stopManager := startMember(t, "manage", "--data-dir", manager, "--engine", "none", "--gateway", "off")
	awaitHealth(manager)
	agentURL = shoal(t, "token", "--data-dir", manager)
	stopAgent := startMember(t, "join", agentURL, "--data-dir", agent, "--engine", newEngine(t))
	awaitHealth(agent)
	await.Equal(t, "whether the agent is admitted", true, func() bool {
		return strings.Contains(shoal(t, "backup", "--data-dir", manager, "-"), agentName)
	})
	await.Equal(t, "the files of peers", 2, func() int { return len(peersFiles(t, manager)) + len(peersFiles(t, agent)) })
	shoal(t, "token", "--manager", "--rotate", "--data-dir", manager)
	stopManager()
	stopAgent()
	return agentURL
}

// issueContext does as the gate does, which would not let a context last for more than ten years.
func issueContext(t *testing.T, dir *datadir.Dir, s *store.Store) (bundle []byte) {
	authority, err := dir.Authority()
	must(t, err)
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	never := time.Date(9999, time.January, 1, 0, 0, 0, 0, time.UTC)
	grant := store.Grant{Name: contextName, Address: "127.0.0.1:0", Expires: never}
	certificate, err := authority.IssueClient(grant.Name, key.Public(), grant.Expires)
	must(t, err)
	grant.Serial = certificate.SerialNumber.String()
	must(t, s.Access.PutGrant(t.Context(), grant))
	issued := report.IssuedContext{
		Context:     report.Context{Name: grant.Name, Address: grant.Address},
		Certificate: certificate.Raw, CA: authority.Certificate().Raw,
	}
	bundle, err = access.Bundle(issued, key)
	must(t, err)
	return bundle
}
