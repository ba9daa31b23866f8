package api

import (
	"maps"
	"slices"
	"testing"
)

// A route that was renamed would otherwise lose what these tables say of it, without a word.
func TestTablesNameOnlyRoutesThatExist(t *testing.T) {
	exists := map[string]bool{unserved.String(): true}
	for _, r := range idleServer().servedRoutes() {
		exists[r.String()] = true
	}
	for _, name := range slices.Concat(
		slices.Collect(maps.Keys(forReaders)), slices.Collect(maps.Keys(changeNothing)), slices.Collect(maps.Keys(endless)),
		slices.Collect(maps.Keys(secretsOf)),
	) {
		if !exists[name] {
			t.Errorf("there is no route %s", name)
		}
	}
}
