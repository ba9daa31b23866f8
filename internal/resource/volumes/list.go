package volumes

import (
	"slices"

	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/volume"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/resource/homes"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/view/inventory"
	"github.com/shoal-cluster/shoal/internal/wire/label"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// List returns the list entries of the volumes that pass the filters. It includes the volumes of nodes that are
// away, so that clients do not create them again.
func (s *Service) List(args filters.Args) ([]string, error) {
	if err := args.Validate(inventory.FilterKeys("name", "driver", "dangling", "label", "node")); err != nil {
		return nil, err
	}
	dangling, err := args.GetBoolOrDefault("dangling", false)
	if err != nil {
		return nil, err
	}
	named := inventory.MatchPattern(args, "name")
	selected := func(e *view.Engine) bool { return view.Selected(args, e) }
	var summaries []string
	for shown, v := range s.all {
		onNode := !args.Contains("node") || !v.Local || slices.ContainsFunc(s.enginesOf(v), selected)
		if onNode && (named(v.Name) || named(shown)) && args.ExactMatch("driver", v.Driver) &&
			args.MatchKVList("label", v.Labels) && (!args.Contains("dangling") || dangling == s.isDangling(v)) {
			summaries = append(summaries, summaryOf(v, shown).String())
		}
	}
	return summaries, nil
}

// isDangling is false for a volume on a node that has not been read, because its containers are not known.
func (s *Service) isDangling(v *view.Resource) bool {
	return v.Summary != "" && len(s.users(v)) == 0 && len(s.unreadOf(v)) == 0
}

// Usage returns the volumes for `docker system df`, given the engines' own reports.
func (s *Service) Usage(reports map[*view.Engine]gjson.Result) []string {
	sizes := map[*view.Engine]map[string]int64{}
	for e, report := range reports {
		sizes[e] = map[string]int64{}
		for _, v := range report.Get("Volumes").Array() {
			sizes[e][v.Get("Name").Str] = v.Get("UsageData.Size").Int()
		}
	}
	var summaries []string
	for shown, v := range s.all {
		if !isPlain(v) {
			continue
		}
		var size int64
		for _, e := range s.enginesOf(v) {
			part, measured := sizes[e][v.Name]
			if !measured || part < 0 {
				size = -1 // The API's "not available", as for a volume that is newer than the report.
				break
			}
			size += part
		}
		summary := summaryOf(v, shown)
		summary.Set("UsageData", rawjson.Encode(volume.UsageData{Size: size, RefCount: int64(len(s.users(v)))}))
		summaries = append(summaries, summary.String())
	}
	return summaries
}

// isPlain reports whether a volume is an ordinary folder of its engine. Engines neither measure nor prune other
// volumes, whose data may be anywhere.
func isPlain(v *view.Resource) bool {
	summary := summaryOf(v, v.Name)
	return summary.Get("Driver").Str == localDriver && len(summary.Get("Options").Map()) == 0
}

// all yields each volume once, with the name that it is listed under.
func (s *Service) all(yield func(string, *view.Resource) bool) {
	for _, name := range s.Homes.Names() {
		listed := s.listed(name)
		for _, v := range listed {
			if isTrial(v) {
				continue
			}
			shown := name
			if v.Local && v.Engine != nil && (len(listed) > 1 || s.NodeNames) {
				shown = homes.Qualified(v)
			}
			if !yield(shown, v) {
				return
			}
		}
	}
}

// listed returns the distinct volumes that have a name. A shared volume appears once, as does a cache volume.
func (s *Service) listed(name string) []*view.Resource {
	shared := map[string]bool{} // by driver
	return slices.DeleteFunc(s.copies(name), func(c *view.Resource) bool {
		again := !c.Local && shared[c.Driver]
		shared[c.Driver] = shared[c.Driver] || !c.Local
		return again || homes.IsCache(c) && !isWholeCache(c)
	})
}

func summaryOf(v *view.Resource, name string) *rawjson.Object {
	summary := presented(gjson.Parse(v.Summary))
	if v.Summary == "" {
		known := volume.Volume{Driver: localDriver, Scope: "local"}
		if !v.Local {
			known = volume.Volume{Driver: v.Driver, Scope: "global"}
		}
		summary = presented(gjson.Parse(rawjson.Encode(known)))
	}
	summary.Set("Name", rawjson.Encode(name))
	return summary
}

// presented returns an engine's description of a volume as if it had never moved.
func presented(description gjson.Result) *rawjson.Object {
	object := rawjson.From(description)
	if labels := engine.StringMap(description.Get("Labels")); labels[label.Move] != "" {
		if created := labels[label.VolumeCreated]; created != "" {
			object.Set("CreatedAt", rawjson.Encode(created))
		}
		delete(labels, label.VolumeCreated)
		if delete(labels, label.Move); len(labels) == 0 {
			labels = nil
		}
		object.Set("Labels", rawjson.Encode(labels))
	}
	return &object
}
