package inventory_test

import (
	"testing"

	"github.com/docker/docker/api/types/filters"

	"github.com/shoal-cluster/shoal/internal/view/inventory"
)

func TestPatternMatchesAsAnEngineDoes(t *testing.T) {
	for _, tc := range []struct {
		name    string
		values  []string
		subject string
		want    bool
	}{
		{"no values pass everything", nil, "web", true},
		{"a part will do", []string{"eb"}, "web-1", true},
		{"anchors hold", []string{"^web$"}, "web-1", false},
		{"case counts", []string{"WEB"}, "web", false},
		{"one of several values will do", []string{"db", "^w.b"}, "web", true},
		{"an expression that misses itself is still a string", []string{"a+b"}, "a+b", true},
		{"a malformed expression is a string", []string{"web("}, "web(", true},
		{"a malformed expression is not a part", []string{"web("}, "my-web(", false},
		{"a malformed expression spoils no other", []string{"(", "web"}, "web-1", true},
	} {
		t.Run(tc.name, func(t *testing.T) {
			args := filters.NewArgs(filters.Arg("other", "unrelated"))
			for _, value := range tc.values {
				args.Add("name", value)
			}
			got, onEngine := inventory.MatchPattern(args, "name")(tc.subject), args.Match("name", tc.subject)
			if got != tc.want || onEngine != tc.want {
				t.Errorf("%q against %q: got %v, an engine %v, want %v", tc.values, tc.subject, got, onEngine, tc.want)
			}
		})
	}
}

func TestKeysAreTheOnlyValidFilters(t *testing.T) {
	for key, valid := range map[string]bool{"name": true, "label": true, "label!": false} {
		err := filters.NewArgs(filters.Arg(key, "x")).Validate(inventory.FilterKeys("name", "label"))
		if (err == nil) != valid {
			t.Errorf("filter %q: got %v, want valid = %v", key, err, valid)
		}
	}
}
