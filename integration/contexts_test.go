package integration

import (
	"crypto/tls"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
)

// servedRoutes returns a request for each route in the manual, which a test in api compares with the router.
func servedRoutes(t *testing.T) (routes []string) {
	t.Helper()
	manual, err := os.ReadFile("../docs/docker-api.md")
	rig.Check(t, err)
	served, _, _ := strings.Cut(string(manual), "## Not served")
	for _, found := range regexp.MustCompile("`((?:GET|HEAD|POST|PUT|DELETE) /[^`]*)`").FindAllStringSubmatch(served, -1) {
		routes = append(routes, regexp.MustCompile(`\{\w+\}`).ReplaceAllString(found[1], "x"))
	}
	if len(routes) < 90 {
		t.Fatalf("found only %d routes in the manual", len(routes))
	}
	return routes
}

func TestEveryRouteForEachRole(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	c := rig.NewGossipCluster(t, 1)
	full, reader, revoked, expired := c.NewContext("full"), c.NewContext("reader", "--read-only"),
		c.NewContext("gone"), c.NewContext("late", "--ttl", "1s")
	commandOn(t, c.Manager, "context", "revoke", "gone").Output()
	await.Equal(t, "the status for an expired context", 0, func() int { return expired.StatusOf("GET /_ping") })
	anonymous := rig.Dial(t, full.Host, &tls.Config{RootCAs: full.TLS.RootCAs})
	foreigner := rig.Dial(t, full.Host, &tls.Config{
		RootCAs: full.TLS.RootCAs, Certificates: rig.NewGossipCluster(t, 0).NewContext("full").TLS.Certificates,
	})

	var readable []string
	for _, route := range servedRoutes(t) {
		if status := full.StatusOf("%s", route); status == 0 || status == http.StatusForbidden {
			t.Errorf("%s: a full context gets %d", route, status)
		}
		if reader.StatusOf("%s", route) != http.StatusForbidden {
			readable = append(readable, route)
		}
		for role, client := range map[string]*rig.Client{
			"revoked": revoked.Client, "expired": expired.Client, "anonymous": anonymous, "foreign": foreigner,
		} {
			if status := client.StatusOf("%s", route); status != 0 && status != http.StatusForbidden {
				t.Errorf("%s: the %s client gets %d", route, role, status)
			}
		}
	}
	slices.Sort(readable)
	equal(t, "what a read-only context may do", slices.Compact(readable), []string{
		"GET /_ping", "GET /containers/json", "GET /containers/ps", "GET /containers/x/json",
		"GET /containers/x/logs", "GET /containers/x/stats",
		"GET /events", "GET /exec/x/json", "GET /healthz", "GET /images/json", "GET /images/x/json",
		"GET /info", "GET /metrics",
		"GET /networks", "GET /networks/", "GET /networks/x", "GET /nodes", "GET /nodes/x", "GET /readyz",
		"GET /shoal/v1/containers", "GET /shoal/v1/containers/x", "GET /shoal/v1/containers/x/explain",
		"GET /shoal/v1/queue", "GET /shoal/v1/status",
		"GET /version", "GET /volumes", "GET /volumes/x", "HEAD /_ping",
	})
}

func TestReadOnlyContextCannotDisguiseARoute(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 1)
	c.Run("--name web")
	reader := c.NewContext("reader", "--read-only")
	reader.Call("GET /containers/web/export").Refuses(403, "context reader is read-only")
	for _, path := range []string{
		"web/export%3F/json", "web/export/../json", "web%2Fexport", "n1/web/export", "web/export%23/logs", "web/export/",
	} {
		if status := reader.StatusOf("GET /v1.44/containers/%s", path); status != 403 && status != 404 {
			t.Errorf("%s: status %d", path, status)
		}
	}
}

func TestRevocationEndsOpenStreamsAtEveryManager(t *testing.T) {
	t.Parallel()
	c := rig.NewManagedCluster(t, 3, 1)
	c.Run("--name web -i busybox cat")
	primary, replicas := c.Roles()
	ada, bob := primary.NewContext("ada", "--address", replicas[0].Gossip.Addr().String()), primary.NewContext("bob")
	await.Equal(t, "a ping through the replica", 200, func() int { return ada.StatusOf("GET /_ping") })
	logs, events := ada.Open("GET /containers/web/logs?follow=1&stdout=1"), ada.Open("GET /events")
	attached := ada.Hijack(rig.WithUpgrade, "POST /containers/web/attach?stream=1&stdout=1")
	others := bob.Open("GET /containers/web/logs?follow=1&stdout=1")

	commandOn(t, replicas[1], "context", "revoke", "ada").Output()

	equal(t, "the ends of her streams", []int{logs.Rest().Status, events.Rest().Status}, []int{0, 0})
	equal(t, "what her attach got", attached.Converse("").Body, "")
	ada.Call("GET /_ping").Refuses(403, "context ada has been revoked")
	rig.Check(t, c.Engines[0].Print("web", "still here"))
	equal(t, "another's stream", others.Next(8 + len("still here"))[8:], "still here")
}

func TestExpiryEndsOpenStreams(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 1)
	// On a slow machine the context may expire first, which ends the request as well.
	answer := c.NewContext("brief", "--ttl", "3s").Call("GET /events")
	if answer.Status != 0 && answer.Status != 403 {
		t.Errorf("the stream ended with %d", answer.Status)
	}
	wantPrinted(t, commandOn(t, c.Manager, "context", "ls").Output(), `^brief +full .* \(expired\)$`)
}

func TestContextsOutliveARestartAndANameIsFreeOnceRevoked(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 1) // a list, which has no CA until its first context
	if conn, err := net.Dial("tcp", net.JoinHostPort(c.Gossip.Addr().String(), "7952")); err == nil {
		t.Errorf("the port is open before there is a context: %v", conn.Close())
	}
	first := c.NewContext("ada")
	file := filepath.Join(t.TempDir(), "again")
	_, stderr := failingCommand(t, "context", "create", "ada", "-o", file, "-H", c.Docker.DaemonHost())
	wantPrinted(t, stderr, "named ada already")
	if _, err := os.Stat(file); err == nil {
		t.Error("a refused context left a file")
	}

	commandOn(t, c.Manager, "context", "revoke", "ada").Output()
	second := c.NewContext("ada", "--read-only")
	c.Stop()
	c.Start()
	await.Equal(t, "the second's status", 200, func() int { return second.StatusOf("GET /containers/json") })
	await.Equal(t, "the first's status", 403, func() int { return first.StatusOf("GET /containers/json") })
	equal(t, "the list", gjson.Get(commandOn(t, c.Manager, "context", "ls", "--format", "json").Output(),
		"#.[name,readOnly]").Raw, `[["ada",true]]`)
}

func TestContextForAnotherHostName(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 1)
	balanced := c.NewContext("ada", "--address", "shoal.example:443")
	equal(t, "the host", balanced.Host, "tcp://shoal.example:443")
	balanced.TLS.ServerName = "shoal.example" // as if a load balancer had brought it here
	rig.Dial(t, "tcp://"+c.Gossip.Addr().String()+":7952", balanced.TLS).Call("GET /_ping").Is(200)
}

func TestBadContextsAreRefused(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 1)
	taken := filepath.Join(t.TempDir(), "taken")
	rig.Check(t, os.WriteFile(taken, nil, 0o600))
	for line, want := range map[string]string{
		"create a/b -o -":                   "cannot name a context",
		"create default -o -":               "cannot name a context",
		"create ada -o - --ttl 0s":          "--ttl",
		"create ada -o - --ttl 9999d":       "ten years",
		"create ada -o - --address tcp://h": "that a client can dial",
		"create ada -o - --address h:0":     "that a client can dial",
		"create ada -o - --address 0.0.0.0": "that a client can dial",
		"create ada -o " + taken:            "file exists",
		"revoke nobody":                     "no context named nobody",
	} {
		_, stderr := failingCommand(t, append(strings.Fields("context "+line), "-H", c.Docker.DaemonHost())...)
		wantPrinted(t, stderr, want)
	}
	c.Call("GET /shoal/v1/contexts").Has("#", "0")

	blocker, err := net.Listen("tcp", net.JoinHostPort(c.Gossip.Addr().String(), "7952"))
	rig.Check(t, err)
	defer blocker.Close()
	_, stderr := failingCommand(t, "context", "create", "ada", "-o", "-", "-H", c.Docker.DaemonHost())
	wantPrinted(t, stderr, "--context-port")
}

func TestContextOpensNoAgent(t *testing.T) {
	t.Parallel()
	c := rig.NewGossipCluster(t, 1)
	ada := c.NewContext("ada")
	certificate := ada.TLS.Certificates[0]
	certificate.Certificate = append(certificate.Certificate, ada.CA) // as a manager would show it
	config := &tls.Config{
		Certificates: []tls.Certificate{certificate}, InsecureSkipVerify: true, NextProtos: []string{"shoal-engine/1"},
	}
	equal(t, "the status", rig.Dial(t, "tcp://"+c.Agents[0].TLSAddr(), config).StatusOf("GET /_ping"), 0)
	c.Agents[0].AwaitLog("not a manager's")
}

func TestContextPortCannotBeAMembersPort(t *testing.T) {
	t.Parallel()
	at := rig.NewAddress(t)
	port := strconv.Itoa(int(at.Port()))
	_, stderr := failingCommand(t, "manage", "--data-dir", rig.NewDir(t), "--engine", "none", "--bind", at.Addr().String(),
		"--gossip-port", port, "--tls-port", "0", "--context-port", port)
	wantPrinted(t, stderr, "--context-port")
}
