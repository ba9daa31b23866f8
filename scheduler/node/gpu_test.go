package node

import (
	"math"
	"slices"
	"strings"
	"testing"
)

func devices(ids ...string) GPUs { return GPUs{IDs: ids} }

// gpuNode has the devices GPU-a, GPU-b and GPU-c, and a fourth with only its index, 3.
func gpuNode(held, released GPUs) *Node {
	n := &Node{GPUs: []GPU{{"0", "GPU-a"}, {"1", "GPU-b"}, {"2", "GPU-c"}, {Index: "3"}}}
	n.Add(&Container{GPUs: held})
	n.Add(&Container{GPUs: released, Released: true})
	return n
}

func TestGrant(t *testing.T) {
	const refused = "refused"
	for _, tc := range []struct {
		name                 string
		held, released, want GPUs
		granted              string
	}{
		{name: "a count", want: GPUs{Count: 2}, granted: "GPU-a GPU-b"},
		{name: "past a held one", held: devices("0"), want: GPUs{Count: 3}, granted: "GPU-b GPU-c 3"},
		{name: "one too many", held: devices("GPU-b"), want: GPUs{Count: 4}, granted: refused},
		{name: "a held count is the first ones", held: GPUs{Count: 2}, want: GPUs{Count: 1}, granted: "GPU-c"},
		{name: "all are held", held: GPUs{All: true}, want: GPUs{Count: 1}, granted: refused},
		{name: "a held device that is gone", held: devices("GPU-z"), want: GPUs{Count: 4}, granted: "GPU-a GPU-b GPU-c 3"},

		{name: "all", want: GPUs{All: true}, granted: "GPU-a GPU-b GPU-c 3"},
		{name: "all, but one is held", held: devices("3"), want: GPUs{All: true}, granted: refused},

		{name: "by index and UUID", want: devices("1", "GPU-c"), granted: "GPU-b GPU-c"},
		{name: "held under its other name", held: devices("GPU-b"), want: devices("1"), granted: refused},
		{name: "no such device", want: devices("4"), granted: refused},
		{name: "an empty name is not a missing UUID", want: devices(""), granted: refused},
		{name: "a device and a count", want: GPUs{Count: 2, IDs: []string{"0"}}, granted: "GPU-a GPU-b GPU-c"},
		{name: "the count is on top of the device", want: GPUs{Count: 4, IDs: []string{"0"}}, granted: refused},
		{name: "the last free one, named twice", held: GPUs{Count: 3}, want: devices("3", "3"), granted: "3"},
		{
			name: "the last free one, by both names", held: devices("1", "2", "3"), want: devices("0", "GPU-a"),
			granted: "GPU-a",
		},
		{name: "no overflow", want: GPUs{Count: math.MaxInt, IDs: []string{"0"}}, granted: refused},
		{name: "a negative count is none", want: GPUs{Count: -1, IDs: []string{"0"}}, granted: "GPU-a"},

		{name: "a released one is avoided", released: devices("0"), want: GPUs{Count: 1}, granted: "GPU-b"},
		{name: "unless it is needed", released: GPUs{Count: 3}, want: GPUs{Count: 2}, granted: "3 GPU-a"},
		{name: "or named", released: devices("0"), want: devices("0"), granted: "GPU-a"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			n, got := gpuNode(tc.held, tc.released), refused
			if n.CanGrant(tc.want) {
				got = strings.Join(n.Grant(tc.want).IDs, " ")
			}
			if got != tc.granted {
				t.Errorf("got %q, want %q", got, tc.granted)
			}
		})
	}
}

func TestAllGPUsMeansAtLeastOne(t *testing.T) {
	if new(Node).CanGrant(GPUs{All: true}) {
		t.Error("a node without GPUs grants all of them")
	}
}

func TestGPUIsFreeOnceItsLastHolderHasGone(t *testing.T) {
	n, c := gpuNode(GPUs{}, GPUs{All: true}), &Container{GPUs: devices("0", "1")}
	var free []int
	for _, change := range []func(*Container){n.Add, n.Add, n.Remove, n.Remove} {
		change(c)
		free = append(free, n.FreeGPUs())
	}
	if want := []int{2, 2, 2, 4}; !slices.Equal(free, want) {
		t.Errorf("free GPUs went %v, want %v", free, want)
	}
}

func TestTakenGPUs(t *testing.T) {
	n := gpuNode(devices("1", "3"), GPUs{})
	tests := map[string]GPUs{
		"": devices("0", "GPU-c"), "3": devices("0", "3"), "GPU-b": {Count: 2}, "GPU-b 3": {All: true},
	}
	for want, had := range tests {
		if got := strings.Join(n.TakenGPUs(had), " "); got != want {
			t.Errorf("of %+v, %q are taken; want %q", had, got, want)
		}
	}
}
