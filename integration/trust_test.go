package integration

import (
	"crypto/tls"
	"strings"
	"testing"

	"github.com/shoal-cluster/shoal/discovery"
	"github.com/shoal-cluster/shoal/integration/internal/rig"
	"github.com/shoal-cluster/shoal/internal/store/identity"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
)

// tampered returns the join URL with a token that is well formed but changed.
func tampered(t *testing.T, url string, change func(*identity.Token)) string {
	t.Helper()
	text, seeds, err := discovery.ParseGossipURL(url)
	rig.Check(t, err)
	token, err := identity.ParseToken(text)
	rig.Check(t, err)
	change(&token)
	return discovery.GossipURL(token.Encode(), seeds)
}

func TestWrongTokenDoesNotJoin(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		change    func(*identity.Token)
		complaint string // in the manager's log
		requests  int
	}{
		"gossip key":       {func(token *identity.Token) { token.GossipKey[0]++ }, "another gossip key", 1},
		"admission secret": {func(token *identity.Token) { token.Admission[0]++ }, "does not admit new nodes", 2},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := rig.NewGossipCluster(t, 1)
			stranger := rig.NewEngine(t, simengine.Options{Name: "stranger"})
			rig.Check(t, stranger.Preload(simengine.Container{Name: "planted"}))
			rig.Join(t, tampered(t, c.JoinURL(), test.change), stranger)
			c.AwaitLog(test.complaint)

			c.TryCreate("-e constraint:node!=n1").Refuses(503, noFit)
			equal(t, "the list", c.Names(), "")
			// The stranger's own agent looks for fenced containers and, once it is dialled, for the engine's root folder.
			await.Equal(t, "requests to the stranger's engine", test.requests, func() int { return stranger.Requests() })
		})
	}
}

// A machine that has joined holds the token and a node's key. With those it
// tries each port that the cluster has.
func TestJoinTokenOpensNeitherAnEngineNorTheAPI(t *testing.T) {
	t.Parallel()
	api := rig.NewAddress(t)
	flags, admin := rig.NewTLS(t, api.Addr())
	c := rig.NewGossipCluster(t, 1, append(flags, "-H", api.String())...)
	rig.Dial(t, "tcp://"+api.String(), admin).Call("GET /_ping").Is(200)

	own, err := identity.NodeCertificate(identity.NewKey())
	rig.Check(t, err)
	ports := map[string]string{
		"the API": api.String(), "the agent": c.Agents[0].TLSAddr(), "the manager's agent": c.TLSAddr(),
	}
	credentials := map[string][]tls.Certificate{"no certificate": nil, "a node's certificate": {own}}
	for port, addr := range ports {
		for credential, certificates := range credentials {
			config := &tls.Config{
				Certificates: certificates, InsecureSkipVerify: true, NextProtos: []string{"shoal-engine/1", "http/1.1"},
			}
			if answer := rig.Dial(t, "tcp://"+addr, config).TryCreate(""); answer.Status != 0 {
				t.Errorf("%s answered %d to %s: %s", port, answer.Status, credential, answer.Body)
			}
		}
		if answer := rig.Dial(t, "tcp://"+addr, nil).Call("GET /_ping"); answer.Status == 200 {
			t.Errorf("%s answered without TLS", port)
		}
	}
	equal(t, "creates that reached the engine", c.Engines[0].Requests(simengine.ContainerCreate), 0)
}

func TestTokenStaysOutOfLogsAndAnswers(t *testing.T) {
	t.Parallel()
	c := rig.NewGossipCluster(t, 1, "--debug")
	token, _, err := discovery.ParseGossipURL(c.JoinURL())
	rig.Check(t, err)
	for place, text := range map[string]string{
		"inspect":           c.Inspect(c.Run("")).Body,
		"info":              c.Call("GET /info").Body,
		"the manager's log": c.Log(),
		"the agent's log":   c.Agents[0].Log(),
	} {
		if strings.Contains(text, token) {
			t.Errorf("%s has the token", place)
		}
	}
}

func TestWebPagesNeedCORS(t *testing.T) {
	t.Parallel()
	fromPage := func(c *rig.Cluster) rig.Answer {
		r := c.Request(`POST /containers/create {"Image":"busybox"}`)
		r.Header.Set("Origin", "https://page.example")
		return c.Send(r)
	}

	closed := rig.NewCluster(t, 1)
	fromPage(closed).Refuses(403, "--cors")
	equal(t, "containers", closed.Holdings(), []int{0})

	open := rig.NewCluster(t, 1, "--cors")
	equal(t, "the allowed origin", fromPage(open).Is(201).Header.Get("Access-Control-Allow-Origin"), "*")
}
