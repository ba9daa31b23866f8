package schedconfig

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
)

// A value is a piece of the file that knows where it is, so that its errors can say.
type value struct {
	*yaml.Node
	file string
	name string // what a message calls it
}

func (v value) child(node *yaml.Node, name string) value {
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	return value{Node: node, file: v.file, name: name}
}

func (v value) isNull() bool { return v.ShortTag() == "!!null" }

func (v value) errorf(format string, args ...any) error {
	return fmt.Errorf("%s:%d: %w", v.file, v.Line, fmt.Errorf(format, args...))
}

// want refuses v, and quotes it: it is not for a value that can be a secret.
func (v value) want(what string) error {
	if v.Kind == yaml.ScalarNode {
		return v.errorf("%s is %q: want %s", v.name, v.Value, what)
	}
	return v.errorf("%s must be %s", v.name, what)
}

// fields are the keys that a mapping may have, and what to do with the value of each.
type fields map[string]func(value) error

func (f fields) String() string { return strings.Join(slices.Sorted(maps.Keys(f)), ", ") }

// into returns a field that stores what read makes of its value.
func into[T any](target *T, read func(value) (T, error)) func(value) error {
	return func(v value) (err error) {
		*target, err = read(v)
		return err
	}
}

// keys are those that a mapping had.
type keys struct {
	mapping value
	byName  map[string]value
}

// at returns the place to blame for a key: its line, or the mapping's if it is missing.
func (k keys) at(name string) value {
	if key, found := k.byName[name]; found {
		return key
	}
	return k.mapping
}

func (v value) mapping(known fields) (keys, error) {
	given := keys{mapping: v, byName: map[string]value{}}
	if v.Kind != yaml.MappingNode && !v.isNull() {
		return given, v.errorf("%s must be made of `key: value` lines, with keys among %s", v.name, known)
	}
	for pair := range slices.Chunk(v.Content, 2) {
		key := v.child(pair[0], "")
		read, isKnown := known[key.Value]
		if !isKnown {
			return given, key.errorf("unknown key %q in %s: choose among %s", key.Value, v.name, known)
		}
		if first, twice := given.byName[key.Value]; twice {
			return given, key.errorf("%s is given twice, first on line %d", key.Value, first.Line)
		}
		given.byName[key.Value] = key
		if err := read(v.child(pair[1], key.Value)); err != nil {
			return given, err
		}
	}
	return given, nil
}

// listOf returns a reader of lists. Each entry is read beside the earlier ones, which it may not repeat.
func listOf[T any](read func(entry value, earlier []T) (T, error)) func(value) ([]T, error) {
	return func(v value) (list []T, err error) {
		if v.Kind != yaml.SequenceNode && !v.isNull() {
			return nil, v.errorf("%s must be a list, with a dash before each entry", v.name)
		}
		for _, node := range v.Content {
			entry, err := read(v.child(node, "an entry of "+v.name), list)
			if err != nil {
				return nil, err
			}
			list = append(list, entry)
		}
		return list, nil
	}
}

func text(v value) (s string, err error) {
	if v.Decode(&s) != nil {
		return "", v.errorf("%s must be text", v.name)
	}
	return s, nil
}

func boolean(v value) (b bool, err error) {
	if v.isNull() || v.Decode(&b) != nil {
		return false, v.want("true or false, without quotes")
	}
	return b, nil
}

// number is not left to YAML, for which 010 is eight.
func number(v value) (float64, error) {
	n, err := strconv.ParseFloat(v.Value, 64)
	if err != nil {
		return 0, v.want("a number such as 2 or 0.5")
	}
	return n, nil
}

func duration(v value) (time.Duration, error) {
	if n, err := number(v); err == nil && n > 0 {
		// Kubernetes' old policy files meant nanoseconds, and people mean seconds.
		return 0, v.errorf("%s is %[2]s, which is ambiguous without a unit: write %[2]ss or %[2]sms", v.name, v.Value)
	}
	d, err := time.ParseDuration(v.Value)
	if err != nil || d <= 0 {
		return 0, v.want("a positive duration such as 5s or 500ms")
	}
	return d, nil
}
