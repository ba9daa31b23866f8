package simengine

import (
	"slices"
	"time"

	"github.com/docker/docker/api/types/filters"
)

// A pruneFilter says which unused containers, volumes or networks are to go.
type pruneFilter struct {
	filters.Args
	until time.Time
}

func parsePrune(c *call, extraKey string) (pruneFilter, error) {
	args, err := c.filters("label", "label!", extraKey)
	if err != nil {
		return pruneFilter{}, err
	}
	f := pruneFilter{Args: args, until: time.Now()}
	for _, value := range args.Get("until") {
		if age, err := time.ParseDuration(value); err == nil {
			f.until = f.until.Add(-age)
		} else if f.until, err = parseTimestamp(value); err != nil {
			return pruneFilter{}, err
		}
	}
	return f, nil
}

func (f pruneFilter) matches(created time.Time, labels map[string]string) bool {
	kept := f.Contains("label!") && f.MatchKVList("label!", labels) || f.Contains("until") && created.After(f.until)
	return !kept && f.MatchKVList("label", labels)
}

// isTrue reports whether a boolean filter is given as true.
func isTrue(args filters.Args, key string) bool {
	return slices.ContainsFunc(args.Get(key), func(value string) bool { return value == "1" || value == "true" })
}

// matchesDangling applies the filter "dangling", if it is given.
func matchesDangling(args filters.Args, dangling func() bool) bool {
	return !args.Contains("dangling") || isTrue(args, "dangling") == dangling()
}
