package inventory

import (
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/docker/docker/api/types/filters"
	timetypes "github.com/docker/docker/api/types/time"

	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/limit"
)

// MatchPattern returns a test for a filter whose values are each a string or an
// unanchored regular expression. As on an engine, a malformed expression is
// only a string, and with no values everything passes.
func MatchPattern(args filters.Args, key string) func(string) bool {
	values := args.Get(key)
	var tests []func(string) bool
	for _, value := range values {
		if isPlain(value) {
			tests = append(tests, func(s string) bool { return strings.Contains(s, value) })
		} else if compiled, err := regexp.Compile(value); err == nil {
			tests = append(tests, compiled.MatchString)
		}
	}
	return func(s string) bool {
		matches := func(test func(string) bool) bool { return test(s) }
		return len(values) == 0 || slices.Contains(values, s) || slices.ContainsFunc(tests, matches)
	}
}

func isPlain(value string) bool { return regexp.QuoteMeta(value) == value }

// CheckFilterSize refuses filters that would cost too much to apply to each object.
func CheckFilterSize(args filters.Args) error {
	count := 0
	for _, key := range args.Keys() {
		count += len(args.Get(key))
	}
	if err := limit.Check("filters", count, limit.FilterValues); err != nil {
		return err
	}
	patterns := slices.Concat(args.Get("name"), args.Get("id"), args.Get("node"))
	return limit.CheckRegexps(slices.DeleteFunc(patterns, isPlain)...)
}

// FilterKeys returns a set of filter names for [filters.Args.Validate].
func FilterKeys(names ...string) map[string]bool {
	set := make(map[string]bool, len(names))
	for _, name := range names {
		set[name] = true
	}
	return set
}

// Until reads a value of the filter "until", which is a time or a duration before now.
func Until(value string) (time.Time, error) {
	timestamp, err := timetypes.GetTimestamp(value, time.Now())
	if err != nil {
		return time.Time{}, fault.Invalid("invalid filter 'until=%s': %v", value, err)
	}
	seconds, nanoseconds, err := timetypes.ParseTimestamps(timestamp, 0)
	return time.Unix(seconds, nanoseconds), err
}

// MatchLabels applies the "label" and "label!" filters. As on an engine, an object is
// left out only if it has all the labels of "label!".
func MatchLabels(args filters.Args, labels map[string]string) bool {
	return args.MatchKVList("label", labels) && (!args.Contains("label!") || !args.MatchKVList("label!", labels))
}
