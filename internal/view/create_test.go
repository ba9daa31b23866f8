package view_test

import (
	"testing"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/go-connections/nat"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

var busybox = &container.Config{Image: "busybox", Cmd: []string{"top"}, ExposedPorts: nat.PortSet{"80/tcp": {}}}

func (r *rig) createWith(host *container.HostConfig) (id string) {
	r.t.Helper()
	body := rawjson.Encode(container.CreateRequest{Config: busybox, HostConfig: host})
	return gjson.Get(r.directly("POST", "/containers/create?name=web", body), "Id").Str
}

func TestCreatedContainerReadsAsItsInspectWould(t *testing.T) {
	for name, host := range map[string]*container.HostConfig{
		"plain": {},
		"limits": {Resources: container.Resources{
			Memory: 64 << 20, MemoryReservation: 32 << 20, NanoCPUs: 5e8, CPUShares: 512,
		}},
		"a port":         {PortBindings: nat.PortMap{"80/tcp": {{HostPort: "8080"}}}},
		"host network":   {NetworkMode: "host"},
		"a named volume": {Binds: []string{"data:/data"}},
	} {
		t.Run(name, func(t *testing.T) {
			watch(t, func(t *testing.T, r *rig) {
				expected, id := r.Mirror.ExpectCreate("web"), r.createWith(host)
				must(t, expected.Read(t.Context(), id, busybox, host))
				expected.Done()
				quick := r.container("web")
				must(t, r.Mirror.Refresh(t.Context(), id))
				exported := []cmp.Option{
					cmpopts.IgnoreUnexported(view.Container{}), cmpopts.IgnoreFields(view.Container{}, "Engine"),
					cmpopts.EquateApproxTime(time.Millisecond),
				}
				if diff := cmp.Diff(r.container("web"), quick, exported...); diff != "" {
					t.Errorf("(-inspected +as requested):\n%s", diff)
				}
			})
		})
	}
}

func TestExpectedCreateCostsOneListHoweverLateItsAnswer(t *testing.T) {
	for _, delay := range []time.Duration{0, time.Second} {
		watch(t, func(t *testing.T, r *rig) {
			lists, host := r.sim.Requests(simengine.ContainerList), &container.HostConfig{}
			expected, id := r.Mirror.ExpectCreate("web"), r.createWith(host)
			advance(delay)
			must(t, expected.Read(t.Context(), id, busybox, host))
			catchUp()
			expect(t, "lists", r.sim.Requests(simengine.ContainerList)-lists, 1)
			expect(t, "inspects", r.sim.Requests(simengine.ContainerInspect), 0)
			expect(t, "events", r.owner.heard(), []heard{{"create web", states{"web": "created"}}})
		})
	}
}

func TestExpectedCreateThatItsMakerNeverReadsIsReadForItsEvent(t *testing.T) {
	watch(t, func(_ *testing.T, r *rig) {
		expected := r.Mirror.ExpectCreate("web")
		r.create("web")
		catchUp()
		expected.Done()
		catchUp()
		r.expectMirror(states{"web": "created"})
	})
}

func TestContainerStartedBeforeItsFirstReadIsInspected(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		r.sim.DropEvents(true)
		expected, id := r.Mirror.ExpectCreate("web"), r.create("web")
		defer expected.Done()
		r.act(id, "start")
		must(t, expected.Read(t.Context(), id, busybox, &container.HostConfig{}))
		r.expectMirror(states{"web": "running"})
	})
}

func TestRequestDoesNotHideAnUpdate(t *testing.T) {
	for _, delay := range []time.Duration{0, time.Second} {
		watch(t, func(t *testing.T, r *rig) {
			host := &container.HostConfig{}
			expected, id := r.Mirror.ExpectCreate("web"), r.createWith(host)
			r.directly("POST", "/containers/web/update", `{"Memory":1073741824,"MemorySwap":-1}`)
			advance(delay)
			must(t, expected.Read(t.Context(), id, busybox, host))
			catchUp()
			expect(t, "its memory", r.container("web").Limits.Memory, 1<<30)
		})
	}
}

func TestSlowMakersShareOneWait(t *testing.T) {
	watch(t, func(_ *testing.T, r *rig) {
		for _, name := range []string{"web", "db", "job"} {
			defer r.Mirror.ExpectCreate(name).Done()
			r.create(name)
		}
		advance(4 * time.Second)
		r.expectMirror(states{"web": "created", "db": "created", "job": "created"})
	})
}
