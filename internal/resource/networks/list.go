package networks

import (
	"slices"

	"github.com/docker/docker/api/types/filters"
	apinetwork "github.com/docker/docker/api/types/network"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/resource/homes"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/view/inventory"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// List returns the list entries of the networks that pass the filters.
func (s *Service) List(args filters.Args) ([]string, error) {
	passes, err := s.compileFilters(args)
	if err != nil {
		return nil, err
	}
	named := inventory.MatchPattern(args, "name")
	var summaries []string
	for _, name := range s.homes.Names() {
		networks := s.index.named(name)
		for _, n := range networks {
			c, shown := n[0], name
			if c.Local && !engine.IsPredefinedNetwork(name) && (len(networks) > 1 || s.NodeNames) {
				shown = homes.Qualified(c)
			}
			if (named(name) || named(shown)) && passes(n) {
				summary := present(c, summaryOf(c))
				summary.Set("Name", rawjson.Encode(shown))
				summaries = append(summaries, summary.String())
			}
		}
	}
	return summaries, nil
}

func summaryOf(c *view.Resource) string {
	if c.Summary == "" { // Its node has not been read yet.
		return rawjson.Encode(apinetwork.Summary{ID: c.ID, Scope: "local"})
	}
	return c.Summary
}

func (s *Service) compileFilters(args filters.Args) (func(network) bool, error) {
	keys := inventory.FilterKeys("name", "id", "driver", "scope", "type", "dangling", "label", "node")
	if err := args.Validate(keys); err != nil {
		return nil, err
	}
	for _, kind := range args.Get("type") {
		if kind != "builtin" && kind != "custom" {
			return nil, fault.Invalid("invalid filter: 'type'='%s'", kind)
		}
	}
	dangling, err := args.GetBoolOrDefault("dangling", false)
	if err != nil {
		return nil, fault.Invalid(`invalid value for filter 'dangling', must be "true" (or "1"), or "false" (or "0")`)
	}
	hasID := inventory.MatchPattern(args, "id")
	return func(n network) bool {
		c, kind := n[0], "custom"
		if engine.IsPredefinedNetwork(c.Name) {
			kind = "builtin"
		}
		shown, _ := askedOf(c)
		return args.ExactMatch("type", kind) && args.ExactMatch("driver", shown.Driver) &&
			args.MatchKVList("label", c.Labels) && args.ExactMatch("scope", gjson.Get(summaryOf(c), "Scope").Str) &&
			slices.ContainsFunc(n, func(c *view.Resource) bool { return hasID(c.ID) && view.Selected(args, c.Engine) }) &&
			(!args.Contains("dangling") || dangling == (kind == "custom" && !s.index.isActive(n)))
	}, nil
}
