package images

import (
	"cmp"
	"slices"
	"time"

	"github.com/distribution/reference"
	"github.com/docker/docker/api/types/filters"
	timetypes "github.com/docker/docker/api/types/time"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/view/inventory"
	"github.com/shoal-cluster/shoal/internal/view/roster"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
)

// List returns the list entries of the images that pass the filters, newest first.
func (s *Service) List(args filters.Args) ([]string, error) {
	passes, err := s.compileFilters(args)
	if err != nil {
		return nil, err
	}
	entries := slices.DeleteFunc(s.entries(), func(e *entry) bool { return !passes(e) })
	summaries := make([]string, len(entries))
	for i, e := range entries {
		summaries[i] = s.summary(e).String()
	}
	return summaries, nil
}

// compileFilters returns a test for entries. Like an engine's, it also trims an
// entry's names to those that the "reference" filter matches.
func (s *Service) compileFilters(args filters.Args) (func(*entry) bool, error) {
	if err := args.Validate(inventory.FilterKeys("reference", "dangling", "label", "label!", "before", "since", "until", "node")); err != nil {
		return nil, err
	}
	dangling, err := args.GetBoolOrDefault("dangling", false)
	if err != nil {
		return nil, err
	}
	after, before, err := s.createdBetween(args)
	if err != nil {
		return nil, err
	}
	onNode := func(image *engine.Image) bool { return roster.Selected(args, image.Engine) }
	return func(e *entry) bool {
		return (!args.Contains("dangling") || dangling == (len(e.tags) == 0)) &&
			inventory.MatchLabels(args, e.Labels) &&
			(after.IsZero() || e.Created.After(after)) && (before.IsZero() || e.Created.Before(before)) &&
			slices.ContainsFunc(e.copies, onNode) &&
			e.keepMatching(args.Get("reference"))
	}, nil
}

// createdBetween returns the bounds that the filters put on an image's age.
func (s *Service) createdBetween(args filters.Args) (after, before time.Time, err error) {
	for _, key := range []string{"since", "before", "until"} {
		for _, value := range args.Get(key) {
			var bound time.Time
			if key == "until" {
				bound, err = parseUntil(value)
			} else {
				bound, err = s.createdAt(value)
			}
			switch {
			case err != nil:
				return after, before, err
			case key == "since" && bound.After(after):
				after = bound
			case key != "since" && bound.Before(cmp.Or(before, bound.Add(1))):
				before = bound
			}
		}
	}
	return after, before, nil
}

func (s *Service) createdAt(ref string) (time.Time, error) {
	choice, err := s.Choose(ref)
	if err != nil {
		return time.Time{}, err
	}
	found, err := choice.best()
	if err != nil {
		return time.Time{}, err
	}
	return found.Created, nil
}

// parseUntil reads a time, or a duration before now.
func parseUntil(value string) (time.Time, error) {
	timestamp, err := timetypes.GetTimestamp(value, time.Now())
	if err != nil {
		return time.Time{}, fault.Invalid("invalid filter 'until=%s': %v", value, err)
	}
	seconds, nanoseconds, err := timetypes.ParseTimestamps(timestamp, 0)
	return time.Unix(seconds, nanoseconds), err
}

// keepMatching trims the entry's names to those that match one of the patterns,
// and reports whether any is left.
func (e *entry) keepMatching(patterns []string) bool {
	if len(patterns) == 0 {
		return true
	}
	misses := func(name string) bool {
		parsed, err := reference.ParseNormalizedNamed(name)
		return err != nil || !slices.ContainsFunc(patterns, func(pattern string) bool {
			matches, _ := reference.FamiliarMatch(pattern, parsed) // a malformed pattern matches nothing
			return matches || pattern == parsed.String() || pattern == parsed.Name()
		})
	}
	e.tags, e.digests = slices.DeleteFunc(e.tags, misses), slices.DeleteFunc(e.digests, misses)
	return len(e.tags)+len(e.digests) > 0
}
