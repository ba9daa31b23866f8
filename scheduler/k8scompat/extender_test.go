// Package k8scompat tests the scheduler against an extender that is built on Kubernetes'
// own types. It is a module of its own, so that Shoal does not depend on them.
package k8scompat

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	extenderv1 "k8s.io/kube-scheduler/extender/v1"
	strictjson "sigs.k8s.io/json"

	"github.com/shoal-cluster/shoal/scheduler"
	"github.com/shoal-cluster/shoal/scheduler/extender"
	"github.com/shoal-cluster/shoal/scheduler/node"
)

// serve fails the test on a key that is unknown, repeated or in the wrong case.
func serve[T any](t *testing.T, verb func(extenderv1.ExtenderArgs) T) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var args extenderv1.ExtenderArgs
		body, readErr := io.ReadAll(r.Body)
		violations, err := strictjson.UnmarshalStrict(body, &args)
		if err = errors.Join(append(violations, readErr, err)...); err == nil {
			err = json.NewEncoder(w).Encode(verb(args))
		}
		if err != nil {
			t.Errorf("%s: %v", r.URL.Path, err)
		}
	}
}

func offered(args extenderv1.ExtenderArgs) (names []string) {
	if args.NodeNames != nil {
		return *args.NodeNames
	}
	for _, n := range args.Nodes.Items {
		names = append(names, n.Name)
	}
	return names
}

// refuseFirstTwo answers in the form in which it is asked.
func refuseFirstTwo(args extenderv1.ExtenderArgs) extenderv1.ExtenderFilterResult {
	names := offered(args)
	result := extenderv1.ExtenderFilterResult{
		FailedNodes:                extenderv1.FailedNodesMap{names[0]: "busy"},
		FailedAndUnresolvableNodes: extenderv1.FailedNodesMap{names[1]: "retired"},
	}
	if args.NodeNames != nil {
		result.NodeNames = new(names[2:])
	} else {
		result.Nodes = &v1.NodeList{Items: args.Nodes.Items[2:]}
	}
	return result
}

func favourLast(args extenderv1.ExtenderArgs) extenderv1.HostPriorityList {
	names := offered(args)
	return extenderv1.HostPriorityList{{Host: names[len(names)-1], Score: extenderv1.MaxExtenderPriority}}
}

// schedule places a demanding container on nodes n0, n1 and so on.
func schedule(
	t *testing.T, count int, namesOnly bool, filter func(extenderv1.ExtenderArgs) extenderv1.ExtenderFilterResult,
) (*scheduler.Decision, error) {
	t.Helper()
	mux := http.NewServeMux()
	mux.Handle("POST /filter", serve(t, filter))
	mux.Handle("POST /prioritize", serve(t, favourLast))
	server := httptest.NewServer(mux)
	defer server.Close()
	s, err := scheduler.New(scheduler.Config{Extenders: []extender.Config{
		{URLPrefix: server.URL, FilterVerb: "filter", PrioritizeVerb: "prioritize", NodeCacheCapable: namesOnly},
	}})
	if err != nil {
		t.Fatal(err)
	}

	nodes := make([]*node.Node, count)
	for i := range nodes {
		nodes[i] = &node.Node{
			ID: "id" + strconv.Itoa(i), Name: "n" + strconv.Itoa(i), Health: 100,
			Labels:    map[string]string{"zone": "eu"},
			Platforms: []node.Platform{{OS: "linux", Architecture: "arm64"}},
			Capacity:  node.Resources{NanoCPUs: 4e9, Memory: 8 << 30},
			GPUs:      []node.GPU{{Index: "0"}, {Index: "1"}, {Index: "2"}},
		}
	}
	return s.Schedule(t.Context(), &node.Request{Image: node.Image{Name: "nginx:1"}, Container: node.Container{
		Name:      "web",
		Labels:    map[string]string{"com.docker.swarm.id": "abc"},
		Resources: node.Resources{NanoCPUs: 1.5e9, Memory: 512 << 20},
		Ports:     []node.Port{{Protocol: "udp", First: 53, Last: 53}},
		GPUs:      node.GPUs{Count: 2},
	}}, nodes)
}

func resources(cpu, memory, gpus string) v1.ResourceList {
	return v1.ResourceList{
		v1.ResourceCPU: resource.MustParse(cpu), v1.ResourceMemory: resource.MustParse(memory),
		"nvidia.com/gpu": resource.MustParse(gpus),
	}
}

func TestWhatKubernetesTypesRead(t *testing.T) {
	wanted, capacity := resources("1.5", "512Mi", "2"), resources("4", "8Gi", "3")
	want := extenderv1.ExtenderArgs{
		Pod: &v1.Pod{
			ObjectMeta: metav1.ObjectMeta{
				Name: "web", Namespace: metav1.NamespaceDefault, UID: "abc",
				Labels: map[string]string{"com.docker.swarm.id": "abc"},
			},
			Spec: v1.PodSpec{Containers: []v1.Container{{
				Name: "web", Image: "nginx:1",
				Ports:     []v1.ContainerPort{{HostPort: 53, Protocol: v1.ProtocolUDP}},
				Resources: v1.ResourceRequirements{Requests: wanted, Limits: wanted},
			}}},
		},
		Nodes: &v1.NodeList{Items: []v1.Node{{
			ObjectMeta: metav1.ObjectMeta{Name: "n0", UID: "id0", Labels: map[string]string{
				"zone": "eu", v1.LabelHostname: "n0", v1.LabelOSStable: "linux", v1.LabelArchStable: "arm64",
			}},
			Status: v1.NodeStatus{
				Capacity:    capacity,
				Allocatable: capacity,
				Conditions:  []v1.NodeCondition{{Type: v1.NodeReady, Status: v1.ConditionTrue}},
			},
		}}},
	}
	_, err := schedule(t, 1, false, func(got extenderv1.ExtenderArgs) extenderv1.ExtenderFilterResult {
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("(-want +got):\n%s", diff)
		}
		return extenderv1.ExtenderFilterResult{Error: "seen enough"}
	})
	if err == nil || !strings.HasSuffix(err.Error(), ": seen enough") {
		t.Errorf("got %v, want the extender's error", err)
	}
}

func TestWhatKubernetesTypesWrite(t *testing.T) {
	for _, namesOnly := range []bool{false, true} {
		d, err := schedule(t, 5, namesOnly, refuseFirstTwo)
		if err != nil {
			t.Fatal(err)
		}
		if d.Node.Name != "n4" || d.Fitting != 3 || len(d.Warnings) > 0 {
			t.Fatalf("names only %t: got %+v, want n4 out of three", namesOnly, d)
		}
		if score := d.Verdicts[0].Scores[len(d.Verdicts[0].Scores)-1]; score.Value != 100 {
			t.Errorf("names only %t: the top score became %+v, want 100", namesOnly, score)
		}
		n0, n1 := d.Verdicts[3].Refusal, d.Verdicts[4].Refusal
		if !strings.HasSuffix(n0, "(busy)") || !strings.HasSuffix(n1, "(retired)") {
			t.Errorf("names only %t: n0 %s, and n1 %s", namesOnly, n0, n1)
		}
	}
}
