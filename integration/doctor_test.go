package integration

import (
	"crypto/ed25519"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/memberlist"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/discovery"
	"github.com/shoal-cluster/shoal/integration/internal/rig"
	"github.com/shoal-cluster/shoal/internal/cli"
	"github.com/shoal-cluster/shoal/internal/store/identity"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
)

// Faults that need a firewall are in e2e.

// awaitDiagnosis runs doctor with the arguments until it has a finding of the check with each of the texts.
func awaitDiagnosis(t *testing.T, args []string, check string, texts ...string) {
	t.Helper()
	await.NoError(t, func() error {
		var out strings.Builder
		status := cli.Run(t.Context(), append([]string{"doctor", "--format", "json"}, args...), &out, io.Discard)
		for _, finding := range gjson.Get(out.String(), fmt.Sprintf("findings.#(check==%q)#", check)).Array() {
			complete := status == 1 && finding.Get("remedy").Str != ""
			for _, text := range texts {
				complete = complete && strings.Contains(finding.Raw, text)
			}
			if complete {
				return nil
			}
		}
		return fmt.Errorf("status %d, and no %s with %q in %s", status, check, texts, &out)
	})
}

func awaitFinding(t *testing.T, m *rig.Manager, check string, texts ...string) {
	t.Helper()
	awaitDiagnosis(t, []string{"--data-dir", m.Dir, "-H", m.Docker.DaemonHost()}, check, texts...)
}

// awaitOwnFinding asks an agent, on a machine whose docker leads to no manager.
func awaitOwnFinding(t *testing.T, a *rig.Agent, check string, texts ...string) {
	t.Helper()
	awaitDiagnosis(t, []string{"--data-dir", a.Dir}, check, texts...)
}

func TestDoctorFindsNothingInASoundCluster(t *testing.T) {
	t.Parallel()
	c := rig.NewManagedCluster(t, 3, 2)
	c.NewContext("ci", "--ttl", "1h") // short-lived, and so not near its end
	await.Equal(t, "the verdict", "✓ No problem found.\n", func() string {
		var out strings.Builder
		cli.Run(t.Context(), []string{"doctor", "--data-dir", c.Agents[0].Dir, "-H", c.Docker.DaemonHost()}, &out, &out)
		return out.String()
	})
}

func TestDoctorFindsAnEngineThatCannotBeReached(t *testing.T) {
	t.Parallel()
	c := rig.NewGossipCluster(t, 2)
	c.Engines[0].StopListening()
	c.Agents[1].Stop()
	awaitFinding(t, c.Manager, "engine", "n1", "cannot reach its engine", "--engine")
	awaitOwnFinding(t, c.Agents[0], "engine", "connection refused")
	awaitFinding(t, c.Manager, "node", "n2", "docker node rm")

	stdout, stderr := failingCommand(t, "doctor", "--data-dir", c.Dir, "-H", c.Docker.DaemonHost())
	wantPrinted(t, stdout+stderr, `^✗ engine\n  n1: `, `^  → Start Docker there`, `^shoal: found 2 problems`)
	wantNarrow(t, stdout)
}

func TestDoctorFindsFaultsOfListedEngines(t *testing.T) {
	t.Parallel()
	engines := []*rig.Engine{
		rig.NewEngine(t, simengine.Options{Name: "n1", ID: "twice"}),
		rig.NewEngine(t, simengine.Options{Name: "n2", ID: "twice"}),
		rig.NewEngine(t, simengine.Options{Name: "old", Version: "18.09.9", APIVersion: "1.39"}),
		rig.NewEngine(t, simengine.Options{Name: "off"}),
	}
	engines[3].StopListening()
	m := rig.NewManager(t, rig.NodesURL(engines...))
	m.Start()
	m.AwaitHealthy(2)
	engines[0].Distort(simengine.Info, func(info string) string {
		return regexp.MustCompile(`"SystemTime":"[^"]*"`).
			ReplaceAllString(info, fmt.Sprintf(`"SystemTime":%q`, time.Now().Add(-time.Hour).Format(time.RFC3339Nano)))
	})
	awaitFinding(t, m, "clock", "n1", "1h0m0s behind")
	awaitFinding(t, m, "clone", "n1, n2", "engine-id")
	awaitFinding(t, m, "engine-version", "18.09.9", "Upgrade")
	awaitFinding(t, m, "engine", engines[3].Addr.String(), "connection refused")
}

func TestDoctorFindsACopiedDataFolder(t *testing.T) {
	t.Parallel()
	c := rig.NewGossipCluster(t, 1)
	twin := startTwin(t, c)
	twin.Wait()
	awaitFinding(t, c.Manager, "clone", "n1", twin.Gossip.Addr().String(), "data folder")
}

// startTwin starts an agent with the key of the cluster's first.
func startTwin(t *testing.T, c *rig.Cluster) *rig.Agent {
	t.Helper()
	twin := rig.NewAgent(t, c.JoinURL(), rig.NewEngine(t, simengine.Options{Name: "twin"}))
	rig.Check(t, os.WriteFile(filepath.Join(twin.Dir, "node.key"),
		[]byte(readFile(t, filepath.Join(c.Agents[0].Dir, "node.key"))), 0o600))
	twin.Start()
	return twin
}

func TestDoctorDoesNotTakeAMoveForACopy(t *testing.T) {
	t.Parallel()
	c := rig.NewGossipCluster(t, 1)
	c.Agents[0].Stop()
	c.Agents[0].Gossip = rig.NewAddress(t)
	c.Agents[0].Start()
	await.Equal(t, "the findings", "[]\n", func() string { return c.Call("GET /shoal/v1/doctor").Body })
}

func TestDoctorFindsAWrongAdvertiseAddress(t *testing.T) {
	t.Parallel()
	c := rig.NewGossipCluster(t, 0)
	nowhere := rig.NewAddress(t).Addr().String()
	agent := rig.Join(t, c.JoinURL(), rig.NewEngine(t, simengine.Options{}), "--advertise", nowhere)
	awaitFinding(t, c.Manager, "advertise", nowhere, "--advertise")
	awaitOwnFinding(t, agent, "advertise", nowhere, "not one of its addresses")
}

func TestDoctorTellsAnAgentWhyItCannotJoin(t *testing.T) {
	t.Parallel()
	c := rig.NewGossipCluster(t, 0)
	foreign := tampered(t, c.JoinURL(), func(token *identity.Token) { token.GossipKey[0]++ })
	awaitOwnFinding(t, rig.Join(t, foreign, rig.NewEngine(t, simengine.Options{})), "token", "another gossip key")
	c.Stop()
	awaitOwnFinding(t, rig.Join(t, c.JoinURL(), rig.NewEngine(t, simengine.Options{})), "gossip-tcp", "connection refused")
}

func TestDoctorFindsCertificatesNearTheirEnd(t *testing.T) {
	t.Parallel()
	flags, _ := rig.NewTLS(t, rig.NewAddress(t).Addr()) // for a day
	c := rig.NewGossipCluster(t, 0, flags...)
	c.NewContext("brief", "--ttl", "1s")
	awaitFinding(t, c.Manager, "certificate", "--tlscert", "expires on")
	awaitFinding(t, c.Manager, "certificate", "--tlscacert", "expires on")
	awaitFinding(t, c.Manager, "certificate", "context brief", "expired on")
}

func TestDoctorCountsManagers(t *testing.T) {
	t.Parallel()
	c := rig.NewManagedCluster(t, 2, 0)
	awaitFinding(t, c.Manager, "managers", "2 managers is an even number")
	c.AddManagers(1)[0].Stop()
	awaitFinding(t, c.Manager, "managers", "does not answer the primary")
	c.Others[0].Stop()
	awaitFinding(t, c.Manager, "managers", "no primary", "shoal recover")
}

func TestDoctorFindsNodesOutsideTheOverlay(t *testing.T) {
	t.Parallel()
	c := rig.NewGossipCluster(t, 1, "--overlay") // a simulated engine has no swarm mode
	awaitFinding(t, c.Manager, "overlay", "n1", "not in the overlay fabric")
}

// futureCard is the gossip of a Shoal whose protocol this one does not speak.
type futureCard struct{ memberlist.Delegate }

func (futureCard) NodeMeta(int) []byte {
	return append([]byte{discovery.ProtocolVersion + 1}, make([]byte, ed25519.SignatureSize)...)
}
func (futureCard) LocalState(bool) []byte          { return nil }
func (futureCard) GetBroadcasts(int, int) [][]byte { return nil }

func TestMemberOfAnotherProtocolIsRefusedClearly(t *testing.T) {
	t.Parallel()
	c := rig.NewGossipCluster(t, 1)
	text, seeds, err := discovery.ParseGossipURL(c.JoinURL())
	rig.Check(t, err)
	token, err := identity.ParseToken(text)
	rig.Check(t, err)
	config, addr := memberlist.DefaultLANConfig(), rig.NewAddress(t)
	config.BindAddr, config.BindPort, config.AdvertisePort = addr.Addr().String(), int(addr.Port()), int(addr.Port())
	config.SecretKey, config.Delegate, config.LogOutput = token.GossipKey[:], futureCard{}, io.Discard
	config.EnableCompression = false
	future, err := memberlist.Create(config)
	rig.Check(t, err)
	defer func() { rig.Check(t, future.Shutdown()) }()
	_, err = future.Join(seeds)
	rig.Check(t, err)

	const words = "it speaks protocol 2 and this Shoal speaks 1"
	c.AwaitLog(words)
	awaitFinding(t, c.Manager, "protocol", words, addr.String())
	c.Call("GET /shoal/v1/status").Has("nodes.#.agentVersion", `["0.1.0-dev"]`)
}
