package images

import (
	"context"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/distribution/reference"
	"github.com/docker/docker/api/types/filters"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/resource/images/catalog"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/view/inventory"
	"github.com/shoal-cluster/shoal/internal/view/present"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// Lister describes images to clients. Each image appears once, with the ID and the names that it has in the
// cluster. It changes nothing.
type Lister struct {
	catalog    *catalog.Catalog
	containers *inventory.Inventory
	engines    *view.Roster
}

// List returns the JSON summaries of the images that pass the filters, newest first. An image in the containerd
// store has its descriptor, and its manifests if they are wanted.
func (l *Lister) List(args filters.Args, withManifests bool) (summaries []string, err error) {
	passes, err := compileFilters(l.catalog, args)
	if err != nil {
		return nil, err
	}
	for _, e := range l.catalog.Entries() {
		if !passes(e) {
			continue
		}
		summary := l.summary(e)
		if descriptor := gjson.Get(e.Sample.Summary, "Descriptor"); descriptor.Get("digest").Str == e.ID {
			summary.Set("Descriptor", descriptor.Raw)
		}
		if manifests := e.Sample.Manifests.String(); withManifests && manifests != "" {
			summary.Set("Manifests", withUsers(manifests, usersOf(e, l.containers)))
		}
		summaries = append(summaries, summary.String())
	}
	return summaries, nil
}

// withUsers says of each of an image's manifests which of its containers run that platform.
func withUsers(manifests string, users []*view.Container) string {
	byPlatform := map[engine.Platform][]string{}
	for _, c := range users {
		if held := catalog.HeldBy(c.Engine, c.ImageID); held != nil {
			platform := held.Platform
			if own := c.Listed("ImageManifestDescriptor.platform"); own.Exists() {
				platform = engine.PlatformIn(own)
			}
			byPlatform[platform] = append(byPlatform[platform], c.PublicID())
		}
	}
	var encoded []string
	for _, manifest := range gjson.Parse(manifests).Array() {
		document := rawjson.From(manifest)
		if platform := manifest.Get("ImageData.Platform"); platform.Exists() {
			ids := slices.Sorted(slices.Values(byPlatform[engine.PlatformIn(platform)]))
			document.Edit("ImageData", func(data *rawjson.Object) { data.Set("Containers", rawjson.Encode(ids)) })
		}
		encoded = append(encoded, document.String())
	}
	return rawjson.Array(encoded)
}

// Usage returns the JSON summaries for `docker system df`, given the engines' own reports. An image's sizes are the
// sums over all of its copies, because clients take them to be parts of the total, which counts every copy.
func (l *Lister) Usage(reports map[*view.Engine]gjson.Result) (summaries []string) {
	measured := map[nodeRef]gjson.Result{}
	for e, report := range reports {
		for _, listed := range report.Get("Images").Array() {
			measured[nodeRef{e.ID, listed.Get("Id").Str}] = listed
		}
	}
	for _, e := range l.catalog.Entries() {
		summary := l.summary(e)
		for _, key := range []string{"Size", "SharedSize"} {
			var total int64
			for _, held := range e.Copies {
				total += max(measured[nodeRef{held.Engine.ID, held.ID}].Get(key).Int(), 0)
			}
			summary.Set(key, rawjson.Encode(total))
		}
		summaries = append(summaries, summary.String())
	}
	return summaries
}

func (l *Lister) summary(e *catalog.Entry) *rawjson.Object {
	summary := describe(e, e.Sample.Summary)
	summary.Delete("VirtualSize") // An old engine's.
	summary.Set("Containers", rawjson.Encode(len(usersOf(e, l.containers))))
	return summary
}

// describe puts the cluster's ID and names into a node's description of an image. It drops the keys that only the
// containerd store reports, because Compose would take the image's identity from them, and that varies by node.
func describe(e *catalog.Entry, description string) *rawjson.Object {
	document := rawjson.From(gjson.Parse(description))
	document.Set("Id", rawjson.Encode(e.ID))
	document.Set("RepoTags", rawjson.Encode(e.Tags))
	document.Set("RepoDigests", rawjson.Encode(e.Digests))
	document.Delete("Manifests")
	document.Delete("Descriptor")
	present.HideLabels(&document)
	for _, key := range []string{"Config", "ContainerConfig"} { // The second is that of a committed container.
		if document.Get(key).IsObject() {
			document.Edit(key, present.HideLabels)
		}
	}
	return &document
}

// usersOf returns the containers of an image on all nodes, healthy or not.
func usersOf(e *catalog.Entry, containers *inventory.Inventory) (users []*view.Container) {
	for _, id := range e.IDs {
		users = append(users, containers.UsingImage(id)...)
	}
	return users
}

// Inspect describes the image that ref means. Call is the client's.
func (l *Lister) Inspect(ctx context.Context, ref string, call engine.Call) (string, error) {
	e, answer, err := l.ask(ctx, ref, "/json", call)
	if err != nil {
		return "", err
	}
	return describe(e, answer.Raw).String(), nil
}

// History lists the layers of the image that ref means. Call is the client's.
func (l *Lister) History(ctx context.Context, ref string, call engine.Call) (string, error) {
	e, answer, err := l.ask(ctx, ref, "/history", call)
	if err != nil {
		return "", err
	}
	var steps []string
	for _, step := range answer.Array() {
		document := rawjson.From(step)
		if slices.Contains(e.IDs, document.Get("Id").Str) {
			document.Set("Id", rawjson.Encode(e.ID))
			document.Set("Tags", rawjson.Encode(e.Tags))
		}
		steps = append(steps, document.String())
	}
	return rawjson.Array(steps), nil
}

// Attestations lists the statements that are attached to the image that ref means. Call is the client's.
func (l *Lister) Attestations(ctx context.Context, ref string, call engine.Call) (string, error) {
	_, answer, err := l.ask(ctx, ref, "/attestations", call)
	return answer.Raw, err
}

// ask makes a call about the image that ref means, on a node that has it for the platform in question.
func (l *Lister) ask(ctx context.Context, ref, route string, call engine.Call) (*catalog.Entry, gjson.Result, error) {
	m, err := l.catalog.Resolve(ref)
	if err != nil {
		return nil, gjson.Result{}, err
	}
	platform := call.Query.Get("platform")
	m.Prefer(platform)
	e, err := m.BestEntry()
	if err != nil {
		return nil, gjson.Result{}, err
	}
	held, wanted := e.Sample, m.Available[0]
	if own := m.BestFor(held.Engine); own != nil && own.Original == wanted.Original && platform == "" {
		wanted = *own
	}
	if l.catalog.Index.CopyOn(held.Engine, wanted.Identity) == nil { // a node may have only some platforms of an index
		held = wanted.Held
	}
	call.Path = "/images/" + held.ID + route
	answer, err := held.Engine.FetchJSON(ctx, call)
	return e, answer, err
}

// entryFilter reports whether an image passes a client's filters.
type entryFilter func(*catalog.Entry) bool

// compileFilters reads the filters of an image list. As on an engine, the "reference" filter also trims an entry's
// names to those that match.
func compileFilters(names *catalog.Catalog, args filters.Args) (entryFilter, error) {
	known := inventory.FilterKeys("reference", "dangling", "label", "label!", "before", "since", "until", "node")
	if err := args.Validate(known); err != nil {
		return nil, err
	}
	dangling, err := args.GetBoolOrDefault("dangling", false)
	if err != nil {
		return nil, err
	}
	var after, before time.Time
	for _, key := range []string{"since", "before", "until"} {
		for _, value := range args.Get(key) {
			switch bound, err := timeOf(names, key, value); {
			case err != nil:
				return nil, err
			case key == "since" && bound.After(after):
				after = bound
			case key != "since" && (before.IsZero() || bound.Before(before)):
				before = bound
			}
		}
	}
	onNode := func(held *view.Image) bool { return view.Selected(args, held.Engine) }
	return func(e *catalog.Entry) bool {
		created := e.Sample.Created
		return (!args.Contains("dangling") || dangling == (len(e.Tags) == 0)) &&
			inventory.MatchLabels(args, e.Sample.Labels) &&
			(after.IsZero() || created.After(after)) && (before.IsZero() || created.Before(before)) &&
			slices.ContainsFunc(e.Copies, onNode) &&
			keepMatchingNames(e, args.Get("reference"))
	}, nil
}

// timeOf returns the time that a filter's value stands for. Except for "until", the value names an image, and stands
// for when that was created.
func timeOf(names *catalog.Catalog, key, value string) (time.Time, error) {
	if key == "until" {
		return inventory.Until(value)
	}
	m, err := names.Resolve(value)
	if err != nil {
		return time.Time{}, err
	}
	e, err := m.BestEntry()
	if err != nil {
		return time.Time{}, err
	}
	return e.Sample.Created, nil
}

// keepMatchingNames trims an entry's names to those that match one of the patterns, and reports whether any is left.
func keepMatchingNames(e *catalog.Entry, patterns []string) bool {
	if len(patterns) == 0 {
		return true
	}
	misses := func(name string) bool {
		parsed, err := reference.ParseNormalizedNamed(name)
		return err != nil || !slices.ContainsFunc(patterns, func(pattern string) bool {
			matches, _ := reference.FamiliarMatch(pattern, parsed) // a malformed pattern matches nothing
			// Engine 29 also tries the full name. That is left to patterns which ask for it, since */*/* would
			// otherwise select images that it does not on older engines.
			if !matches && strings.HasPrefix(pattern, "docker.io/") {
				withTag, _ := path.Match(pattern, parsed.String())
				matches, _ = path.Match(pattern, parsed.Name())
				return matches || withTag
			}
			return matches
		})
	}
	e.Tags, e.Digests = slices.DeleteFunc(e.Tags, misses), slices.DeleteFunc(e.Digests, misses)
	return len(e.Tags)+len(e.Digests) > 0
}
