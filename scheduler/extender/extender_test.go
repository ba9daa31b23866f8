package extender_test

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/shoal-cluster/shoal/scheduler"
	"github.com/shoal-cluster/shoal/scheduler/extender"
	"github.com/shoal-cluster/shoal/scheduler/internal/nodetest"
	"github.com/shoal-cluster/shoal/scheduler/node"
	"github.com/shoal-cluster/shoal/scheduler/strategy"
)

func TestExtenderWireFormat(t *testing.T) {
	const pod = `"Pod": {
		"metadata": {"name": "web", "namespace": "default", "uid": "abc",
			"labels": {"app": "shop", "com.docker.swarm.id": "abc"}},
		"spec": {"containers": [{
			"name": "web", "image": "nginx:1",
			"ports": [{"hostPort": 80, "protocol": "TCP"}, {"hostPort": 53, "protocol": "UDP"}],
			"resources": {
				"requests": {"cpu": "501m", "memory": "1048576", "nvidia.com/gpu": "1"},
				"limits": {"cpu": "501m", "memory": "1048576", "nvidia.com/gpu": "1"}}}]}}`
	const inFull = `"NodeNames": null, "Nodes": {"items": [{
		"metadata": {"name": "n1", "uid": "id1", "labels": {
			"zone": "eu", "kubernetes.io/hostname": "n1", "kubernetes.io/os": "linux", "kubernetes.io/arch": "arm64"}},
		"status": {
			"capacity": {"cpu": "4000m", "memory": "4294967296", "nvidia.com/gpu": "2"},
			"allocatable": {"cpu": "4000m", "memory": "4294967296", "nvidia.com/gpu": "2"},
			"conditions": [{"type": "Ready", "status": "True"}]}}]}`
	const byName = `"NodeNames": ["n1"], "Nodes": null`

	nodes := nodetest.Nodes(2) // n2 has no GPU, and is not offered
	nodes[0].ID, nodes[0].Labels["zone"] = "id1", "eu"
	nodes[0].Platforms = []node.Platform{{OS: "linux", Architecture: "arm64"}}
	nodes[0].GPUs = []node.GPU{{Index: "0"}, {Index: "1"}}
	req := &node.Request{Image: node.Image{Name: "nginx:1"}, Container: node.Container{
		Name:      "web",
		Labels:    map[string]string{"app": "shop", "com.docker.swarm.id": "abc"},
		Resources: node.Resources{NanoCPUs: cpu/2 + 1, Memory: mib},
		Ports:     []node.Port{{First: 80, Last: 80}, {Protocol: "udp", First: 53, Last: 53}, {First: 8000, Last: 8010}, {}},
		GPUs:      node.GPUs{All: true},
	}}

	for cacheCapable, offer := range map[bool]string{false: inFull, true: byName} {
		f := newFakeExtender(t, func(w http.ResponseWriter, r *http.Request, offered []string) {
			got, want := r.Method+" "+r.RequestURI+" "+r.Header.Get("Content-Type"), "POST /v1/filter?key=k application/json"
			if got != want {
				t.Errorf("got %s, want %s", got, want)
			}
			passingAllBut()(w, r, offered)
		}, nil)
		e := extender.Config{URLPrefix: f.URL + "/v1/?key=k", FilterVerb: "filter", NodeCacheCapable: cacheCapable}
		// With the port filter off, the ports may well be the extender's business.
		decide(t, newScheduler(t, scheduler.Config{Filters: []string{}, Extenders: []extender.Config{e}}), req, nodes)

		var got, want any
		err := errors.Join(json.Unmarshal([]byte(f.lastBody()), &got), json.Unmarshal([]byte("{"+pod+","+offer+"}"), &want))
		if err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("NodeCacheCapable %t (-want +got):\n%s", cacheCapable, diff)
		}
	}
}

func TestExtenderFilterReplies(t *testing.T) {
	const n2InFull = `"Nodes": {"items": [{"metadata": {"name": "n2"}}]}`
	for _, tc := range []struct {
		name, reply  string
		cacheCapable bool
		want         string // the winner, or the end of the refusal with E for the extender
	}{
		{name: "nodes", reply: `{` + n2InFull + `, "NodeNames": null, "Error": ""}`, want: "n2"},
		{name: "nodes beside an empty list of names", reply: `{` + n2InFull + `, "NodeNames": []}`, want: "n2"},
		{name: "names", cacheCapable: true, reply: `{"NodeNames": ["n2"]}`, want: "n2"},
		{name: "names before nodes", cacheCapable: true, reply: `{` + n2InFull + `, "NodeNames": ["n3"]}`, want: "n3"},
		{name: "nodes for want of names", cacheCapable: true, reply: `{` + n2InFull + `}`, want: "n2"},
		{name: "lower case", cacheCapable: true, reply: `{"nodenames": ["n3"], "failedNodes": {"n2": "busy"}}`, want: "n3"},
		{name: "neither list", reply: `{}`, want: "2 failed E, 1 is unhealthy"},
		{name: "a node that was filtered out", reply: `{"NodeNames": ["n1"]}`, want: "2 failed E, 1 is unhealthy"},
		{name: "an unknown node", reply: `{"NodeNames": ["n9", "n3"]}`, want: "n3"},
		{
			name: "reasons",
			reply: `{"FailedNodes": {"n1": "made up", "n2": "busy", "n3": "busy"},
				"FailedAndUnresolvableNodes": {"n3": "retired"}}`,
			want: "1 is unhealthy, 1 failed E (busy), 1 failed E (retired)",
		},
		{
			name:  "control characters",
			reply: `{"FailedNodes": {"n2": "\u001b[2Ja\r\n\tb\u202e\u0000c\u009b", "n3": "\u0007"}}`,
			want:  "1 is unhealthy, 1 failed E, 1 failed E ([2Ja b c)",
		},
		{
			name:  "a long reason",
			reply: `{"FailedNodes": {"n2": "` + strings.Repeat("é", 201) + `"}}`,
			want:  "1 is unhealthy, 1 failed E, 1 failed E (" + strings.Repeat("é", 200) + "…)",
		},
	} {
		t.Run(tc.name, func(t *testing.T) {
			f, nodes := newFakeExtender(t, says(tc.reply), nil), nodetest.Nodes(3)
			nodes[0].Health = 0
			e := f.settings()
			e.NodeCacheCapable = tc.cacheCapable
			var got string
			if d, err := extendedBy(t, e).Schedule(t.Context(), &node.Request{}, nodes); err != nil {
				_, got, _ = strings.Cut(strings.ReplaceAll(err.Error(), f.name(), "E"), "0/3 nodes fit: ")
			} else {
				got = d.Node.Name
			}
			if got != tc.want {
				t.Errorf("got %q, want %q", got, tc.want)
			}
			f.checkCalls(t, "filter n2 n3")
		})
	}
}

func TestExtenderScores(t *testing.T) {
	for _, tc := range []struct {
		name, reply string
		weight      float64
		want        map[string]float64 // the totals
	}{
		{"scaled", `[{"Host": "n2", "Score": 3}, {"Host": "n3", "Score": 7}]`, 0, map[string]float64{"n2": 30, "n3": 70}},
		{"weighted, in lower case, one left out", `[{"host": "n3", "score": 7}]`, 2, map[string]float64{"n2": 0, "n3": 140}},
		{
			"past 10", `[{"Host": "n2", "Score": 60}, {"Host": "n3", "Score": 70}]`, 0,
			map[string]float64{"n2": 600, "n3": 700},
		},
		{
			"absurd", `[{"Host": "n2", "Score": -9223372036854775808}, {"Host": "n3", "Score": 1e308}]`, 0,
			map[string]float64{"n2": -1e10, "n3": 1e10},
		},
		{
			"for nodes not on offer", `[{"Host": "n1", "Score": 10}, {"Host": "n9", "Score": 10}, {"Host": "n3", "Score": 1}]`,
			0,
			map[string]float64{"n2": 0, "n3": 10},
		},
	} {
		t.Run(tc.name, func(t *testing.T) {
			e, nodes := newFakeExtender(t, nil, says(tc.reply)).settings(), nodetest.Nodes(3)
			e.Weight, nodes[0].Health = tc.weight, 0
			noStrategy := []scheduler.WeightedPriority{{Priority: strategy.Priority{Name: "strategy"}}}
			s := newScheduler(t, scheduler.Config{Priorities: noStrategy, Extenders: []extender.Config{e}})
			d, got := decide(t, s, &node.Request{}, nodes), map[string]float64{}
			for _, v := range d.Verdicts {
				if v.Refusal == "" {
					got[v.Node] = v.Total
				}
			}
			if diff := cmp.Diff(tc.want, got); diff != "" || d.Node.Name != "n3" {
				t.Errorf("chose %s, want n3; totals (-want +got):\n%s", d.Node.Name, diff)
			}
		})
	}
}

func TestExtenderMindsOnlyItsResources(t *testing.T) {
	f, nodes := newFakeExtender(t, passingAllBut(), nil), nodetest.Nodes(2)
	nodes[1].GPUs = []node.GPU{{Index: "0"}}
	e := f.settings()
	e.ManagedResources = []string{"example.com/fpga", "nvidia.com/gpu"}
	s := extendedBy(t, e)

	decide(t, s, &node.Request{Container: node.Container{Resources: node.Resources{Memory: gib}}}, nodes)
	f.checkCalls(t)
	decide(t, s, &node.Request{Container: node.Container{GPUs: node.GPUs{IDs: []string{"0"}}}}, nodes)
	f.checkCalls(t, "filter n2")
}

func TestExtenderThatScoresOutranksGPUPacking(t *testing.T) {
	s, nodes := extendedBy(t, newFakeExtender(t, nil, says(`[{"Host": "n2", "Score": 10}]`)).settings()), nodetest.Nodes(2)
	nodes[0].GPUs, nodes[1].GPUs = nodetest.GPUs(1), nodetest.GPUs(4)
	if got := winner(s, &node.Request{Container: node.Container{GPUs: node.GPUs{Count: 1}}}, nodes); got != "n2" {
		t.Errorf("chose %q, want n2", got)
	}
}

func TestExtenderOverTLS(t *testing.T) {
	f := &fakeExtender{filter: passingAllBut("n1")}
	f.Server = httptest.NewUnstartedServer(f)
	f.TLS = &tls.Config{ClientAuth: tls.RequireAnyClientCert}
	f.Config.ErrorLog = log.New(io.Discard, "", 0)
	f.StartTLS()
	defer f.Close()
	roots := x509.NewCertPool()
	roots.AddCert(f.Certificate())

	for _, tc := range []struct {
		name   string
		config *tls.Config
		want   string
	}{
		{"trusted", &tls.Config{RootCAs: roots, Certificates: f.TLS.Certificates}, "n2"},
		{"no settings", nil, ""},
		{"no authority", &tls.Config{Certificates: f.TLS.Certificates}, ""},
		{"no client certificate", &tls.Config{RootCAs: roots}, ""},
	} {
		e := f.settings()
		e.TLS = tc.config
		if got := winner(extendedBy(t, e), &node.Request{}, nodetest.Nodes(2)); got != tc.want {
			t.Errorf("%s: chose %q, want %q", tc.name, got, tc.want)
		}
	}
	f.checkCalls(t, "filter n1 n2")
}
