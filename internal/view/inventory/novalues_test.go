package inventory_test

import (
	"testing"

	"github.com/docker/docker/api/types/filters"

	"github.com/shoal-cluster/shoal/internal/view/inventory"
)

func TestFilterWithoutValuesChangesNothing(t *testing.T) {
	f := newFleet(t)
	for _, key := range []string{"id", "status", "name", "label", "health"} {
		t.Run(key, func(t *testing.T) {
			args, err := filters.FromJSON(`{"` + key + `":[]}`)
			if err != nil {
				t.Fatal(err)
			}
			f.expect(t, inventory.Query{Filters: args}, "cache db web")
		})
	}
}
