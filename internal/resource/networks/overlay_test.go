package networks

import (
	"encoding/json"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/docker/docker/api/types/events"
	apinetwork "github.com/docker/docker/api/types/network"

	"github.com/shoal-cluster/shoal/internal/resource/fabric"
	"github.com/shoal-cluster/shoal/internal/view"
)

func TestWhichNetworksSpan(t *testing.T) {
	for _, c := range []struct {
		name, request string
		spans         bool
		obstacle      string
	}{
		{"app_default", `{}`, true, ""},
		{"n", `{"Driver":"bridge","Internal":true,"Options":{"com.docker.network.driver.mtu":"1400"}}`, true, ""},
		{"n", `{"Driver":"overlay"}`, true, ""},
		{"n", `{"IPAM":{"Config":[{"Subnet":"10.1.0.0/24"}]}}`, true, ""},
		{"n", `{"Driver":"macvlan"}`, false, ""},
		{"n", `{"Options":{"com.docker.network.bridge.name":"br0"}}`, false, ""},
		{"n", `{"Scope":"local"}`, false, ""},
		{"n", `{"ConfigOnly":true}`, false, ""},
		{"host", `{}`, false, ""},
		{"a.b", `{}`, false, "name"},
		{"trailing_", `{}`, false, "name"},
		{strings.Repeat("n", 64), `{}`, false, "name"},
		{"n", `{"EnableIPv4":false}`, false, "IPv4"},
		{"n", `{"IPAM":{"Config":[{"AuxiliaryAddresses":{"gw":"10.1.0.2"}}]}}`, false, "--aux-address"},
	} {
		var options apinetwork.CreateRequest
		if err := json.Unmarshal([]byte(c.request), &options); err != nil {
			t.Fatal(err)
		}
		spans, obstacle := (&overlays{fabric: &fabric.Fabric{}}).spans(c.name, &options)
		if spans != c.spans || (obstacle == "") != (c.obstacle == "") || !strings.Contains(obstacle, c.obstacle) {
			t.Errorf("%s %s: got %t, %q", c.name, c.request, spans, obstacle)
		}
		if spans, _ := new(overlays).spans(c.name, &options); spans {
			t.Errorf("%s %s spans without a fabric", c.name, c.request)
		}
	}
}

func TestWhichRefusalsAreTransient(t *testing.T) {
	for refusal, want := range map[string]bool{
		"network ittxd8e6zmdu7qtsiv1dtusb7 not found":                                                               true,
		"failed to set up container networking: could not find network n after successful attachment":               true,
		"Could not attach to network n: rpc error: code = Unavailable desc = transport is closing":                  true,
		"Could not attach to network n: context deadline exceeded":                                                  true,
		"Could not attach to network n: rpc error: code = PermissionDenied desc = not manually attachable":          false,
		"Could not attach to network n: rpc error: code = NotFound desc = network n not found":                      false,
		"attaching to network failed, make sure your network options are correct and check manager logs: deadline":  false,
		"driver failed programming external connectivity on endpoint web: Bind for 0.0.0.0:80 failed: port is used": false,
	} {
		if got := transientRefusal.MatchString(refusal); got != want {
			t.Errorf("%q passes: %t", refusal, got)
		}
	}
}

func TestStartsBeginTogetherOrWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := batches{open: map[batchKey]*batch{}}
		e, networks := &view.Engine{}, []*view.Resource{{ID: "n"}}
		if b.join(e, networks, false) != nil {
			t.Fatal("a start began while the network may be about to go")
		}
		first, second := b.join(e, networks, true), b.join(e, networks, false)
		if first == nil || second == nil {
			t.Fatal("starts that came together did not both begin")
		}
		<-time.After(2 * batchWindow)
		first()
		if b.join(e, networks, true) != nil {
			t.Fatal("a late start joined the batch")
		}
		second()
		if b.join(e, networks, true) == nil {
			t.Fatal("no new batch began after the last")
		}
	})
}

func TestClientsHearOfAnOverlayOnce(t *testing.T) {
	s := New(nil, nil, nil, nil, &fabric.Fabric{})
	for i, c := range []struct {
		scope  string
		action events.Action
		name   string
		told   bool
	}{
		{"swarm", events.ActionCreate, "n", true},
		{"swarm", events.ActionCreate, "n", false}, // from another manager
		{"swarm", events.ActionUpdate, "n", false},
		{"local", events.ActionCreate, "n", false},
		{"local", events.ActionConnect, "n", true},
		{"local", events.ActionDestroy, "n", false},
		{"swarm", events.ActionRemove, "n", true},
		{"swarm", events.ActionCreate, "ingress", false},
		{"swarm", events.ActionCreate, "host", false},
		{"local", events.ActionConnect, "docker_gwbridge", false},
	} {
		actor := events.Actor{ID: c.name, Attributes: map[string]string{"name": c.name, "type": overlayDriver}}
		message := events.Message{Type: events.NetworkEventType, Scope: c.scope, Action: c.action, Actor: actor}
		event := view.Event{Message: message}
		if told := !s.Absorb(&event); told != c.told {
			t.Errorf("event %d, %s %s %s, is told: %t", i, c.scope, c.action, c.name, told)
		}
	}
}
