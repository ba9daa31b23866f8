package spec

import (
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/label"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// Directives are what a request tells the scheduler, as unparsed expressions.
type Directives struct {
	Constraints, Affinities, Whitelists []string
	Reschedule                          []string
}

// directiveKind has the two ways to write one kind of directive: as an environment variable, or as a label.
type directiveKind struct {
	prefix, label string
	list          *[]string
}

func (d *Directives) kinds() []directiveKind {
	return []directiveKind{
		{"constraint:", label.Constraints, &d.Constraints},
		{"affinity:", label.Affinities, &d.Affinities},
		{"whitelist:", label.Whitelists, &d.Whitelists},
		{"reschedule:", label.Reschedule, &d.Reschedule},
	}
}

// DirectivesOf returns the directives of an existing container, which has them in its labels.
func DirectivesOf(labels map[string]string) (d Directives) {
	for _, kind := range d.kinds() {
		if text := labels[kind.label]; text != "" {
			_ = json.Unmarshal([]byte(text), kind.list) // A container that was made directly on an engine may have anything.
		}
	}
	return d
}

// Companions returns the containers that hard affinities name.
func (d Directives) Companions() (refs []string) {
	for _, affinity := range d.Affinities {
		if ref, isCompanion := Companion(affinity); isCompanion {
			refs = append(refs, ref)
		}
	}
	return refs
}

// Companion returns the value of an affinity, if that is a hard one to a container. A pattern is no container's name.
func Companion(affinity string) (ref string, isCompanion bool) {
	ref, isCompanion = strings.CutPrefix(affinity, "container==")
	return ref, isCompanion && !strings.HasPrefix(ref, "~")
}

// Expressions returns the directives that affect the choice of a node.
func (d *Directives) Expressions() []string {
	return slices.Concat(d.Constraints, d.Affinities, d.Whitelists)
}

// Take records an entry such as "constraint:zone==eu", and reports whether it
// was a directive.
func (d *Directives) Take(entry string) bool {
	for _, kind := range d.kinds() {
		if expression, ok := strings.CutPrefix(entry, kind.prefix); ok {
			*kind.list = append(*kind.list, expression)
			return true
		}
	}
	return false
}

// readDirectives moves directives out of the environment, where the container
// has no use for them, and into the labels, where they are kept.
func (c *Container) readDirectives() error {
	for _, kind := range c.kinds() {
		if text := c.Labels[kind.label]; text != "" && json.Unmarshal([]byte(text), kind.list) != nil {
			return fault.Invalid("label %s must be a JSON array of strings, not %q", kind.label, text)
		}
	}
	c.takeFromEnv(c.Take)
	for _, kind := range c.kinds() {
		if len(*kind.list) > 0 {
			*kind.list = withoutRepeats(*kind.list) // A request that was pieced together may have one in both places.
			c.setLabel(kind.label, rawjson.Encode(*kind.list))
		}
	}
	return c.checkReschedulePolicy()
}

func withoutRepeats(list []string) []string {
	seen := map[string]bool{}
	return slices.DeleteFunc(list, func(entry string) bool {
		defer func() { seen[entry] = true }()
		return seen[entry]
	})
}

// Placement is what a container's own labels say about how to place it. The labels of its image are ignored,
// because whoever built the image does not run this cluster.
type Placement struct {
	Strategy string
	Spread   []string // node labels
	Wait     time.Duration
}

func (c *Container) readPlacement() (err error) {
	c.Placement.Strategy = strings.TrimSpace(c.Labels[label.Strategy])
	seen := map[string]bool{"": true}
	for key := range strings.SplitSeq(c.Labels[label.Spread], ",") {
		if key = strings.TrimSpace(key); !seen[key] {
			c.Placement.Spread, seen[key] = append(c.Placement.Spread, key), true
		}
	}
	if text := strings.TrimSpace(c.Labels[label.Wait]); text != "" {
		if c.Placement.Wait, err = time.ParseDuration(text); err != nil || c.Placement.Wait < 0 {
			return fault.Invalid("label %s must be a length of time such as 90s, 10m or 2h, not %q", label.Wait, text)
		}
	}
	return nil
}
