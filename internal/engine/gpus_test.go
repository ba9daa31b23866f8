package engine_test

import (
	"encoding/json"
	"testing"

	"github.com/docker/docker/api/types/container"
	"github.com/google/go-cmp/cmp"

	"github.com/shoal-cluster/shoal/internal/engine"
)

func TestGPUsOf(t *testing.T) {
	for requests, want := range map[string]engine.GPUs{
		`[]`: {},
		`[{"Count":2,"Capabilities":[["tpu"],["utility","gpu"]]},{"Driver":"nvidia","Count":1}]`: {Count: 3},
		`[{"Driver":"nvidia","Count":1},{"Driver":"nvidia","Count":-1}]`:                         {All: true},
		`[{"Driver":"nvidia","DeviceIDs":["1","0"]},{"Driver":"nvidia","Count":1,"DeviceIDs":["1"]}]`: {
			Count: 1, IDs: []string{"0", "1"},
		},
		`[{"Driver":"nvidia","Count":9223372036854775807},{"Driver":"nvidia","Count":1}]`: {Count: 1<<20 + 1},

		`[{"Driver":"cdi","DeviceIDs":["nvidia.com/gpu=GPU-a","example.com/fpga=0"]}]`: {IDs: []string{"GPU-a"}},
		`[{"Driver":"cdi","DeviceIDs":["nvidia.com/gpu=all"]}]`:                        {All: true},
		`[{"Driver":"nvidia","DeviceIDs":["all"]}]`:                                    {All: true},

		`[{"Driver":"amd","Count":1,"Capabilities":[["gpu"]]}]`: {Count: 1},
		`[{"Count":1,"Capabilities":[["tpu"]]}]`:                {},
	} {
		var decoded []container.DeviceRequest
		if err := json.Unmarshal([]byte(requests), &decoded); err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(want, engine.GPUsOf(decoded)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", requests, diff)
		}
	}
}
