// Package schedconfig reads the YAML file of --scheduler-config. An unknown key or a bad value is an error
// that names the file and the line. For a list entry that breaks a rule, it is the line where the entry begins.
package schedconfig

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"slices"
	"sort"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/shoal-cluster/shoal/internal/cli/textfile"
	"github.com/shoal-cluster/shoal/scheduler"
	"github.com/shoal-cluster/shoal/scheduler/strategy"
)

// The layout of the file. Users see the names of these types in the decoder's messages.
//
// Numbers are parsed from their text, because the decoder would read 010 as eight, cut a percentage of 0.5
// down to 0, and take an empty value for a missing key.
type (
	file struct {
		Priorities priorityList `yaml:"priorities"`
		Extenders  extenderList `yaml:"extenders"`
		Percentage yaml.Node    `yaml:"percentageOfNodesToScore"`
	}
	priorityList []located[priority]
	extenderList []located[extenderEntry]
	priority     struct {
		Name   string    `yaml:"name"`
		Weight yaml.Node `yaml:"weight"`
	}
)

// Load returns base with the priorities, extenders and percentage that the file sets.
func Load(path string, base scheduler.Config) (scheduler.Config, error) {
	source, err := textfile.Read(path)
	if err != nil {
		return base, err
	}
	f, err := decode(source)
	if mismatch, ok := errors.AsType[*yaml.TypeError](err); ok {
		return base, fmt.Errorf("%s:%s", path, strings.TrimPrefix(mismatch.Errors[0], "line "))
	} else if err != nil {
		return base, syntaxError(path, source, err)
	}
	set, at, err := f.config(filepath.Dir(path))
	if err != nil {
		return base, fmt.Errorf("%s:%d: %w", path, at, err)
	}
	base.Priorities, base.Extenders = set.Priorities, set.Extenders
	base.PercentageOfNodesToScore = set.PercentageOfNodesToScore
	return base, nil
}

// config returns the file's settings, or an error and its line. Relative paths start from dir.
// Each setting is shown to the scheduler as it is added, so that the scheduler's rules are not repeated here.
func (f file) config(dir string) (c scheduler.Config, at line, err error) {
	for _, entry := range f.Priorities {
		p := scheduler.WeightedPriority{Priority: strategy.Priority{Name: entry.value.Name}}
		p.Weight, err = parseWeight(entry.value.Weight)
		c.Priorities = append(c.Priorities, p)
		if err := cmp.Or(err, validate(c)); err != nil {
			return c, entry.line, err
		}
	}
	for _, entry := range f.Extenders {
		e, err := entry.value.convert(dir, c.Extenders)
		c.Extenders = append(c.Extenders, e)
		if err := cmp.Or(err, validate(c)); err != nil {
			return c, entry.line, err
		}
	}
	at, text := line(f.Percentage.Line), textOr(f.Percentage, "0")
	if c.PercentageOfNodesToScore, err = strconv.Atoi(text); err != nil {
		return c, at, fmt.Errorf("percentageOfNodesToScore is %q: want a whole number from 0 to 100", text)
	}
	return c, at, validate(c)
}

func validate(config scheduler.Config) error {
	_, err := scheduler.New(config)
	return err
}

func parseWeight(node yaml.Node) (float64, error) {
	weight, err := strconv.ParseFloat(textOr(node, "1"), 64)
	if err != nil {
		return 0, fmt.Errorf("weight is %q: want a number such as 2 or 0.5", textOr(node, ""))
	}
	return weight, nil
}

// textOr returns the text of a scalar or of an alias of one, or fallback if the key is missing.
func textOr(node yaml.Node, fallback string) string {
	if node.IsZero() {
		return fallback
	}
	return cmp.Or(node.Alias, &node).Value
}

// located is a value with the line on which it begins.
type located[T any] struct {
	line  line
	value T
}

// UnmarshalYAML has the older of the library's two signatures, because decoding from a node forgets KnownFields.
func (l *located[T]) UnmarshalYAML(unmarshal func(any) error) error {
	return cmp.Or(unmarshal(&l.line), unmarshal(&l.value))
}

type line int

func (l *line) UnmarshalYAML(node *yaml.Node) error {
	*l = line(node.Line)
	return nil
}

// decode reads the one document in source. Empty documents, as after a closing ---, do not count.
func decode(source string) (file, error) {
	decoder := yaml.NewDecoder(strings.NewReader(source))
	decoder.KnownFields(true)
	var first located[file]
	for {
		var next located[file]
		switch err := decoder.Decode(&next); {
		case errors.Is(err, io.EOF):
			return first.value, nil
		case err != nil:
			return file{}, err
		case first.line == 0:
			first = next
		case next.line != 0:
			return file{}, errors.New("a second document begins here: keep all the settings in one")
		}
	}
}

var parserPrefix = regexp.MustCompile(`^yaml: (line \d+: )?`)

// syntaxError reports err on the first line by which the parser has run into it. The library's own line number
// does not serve here: it is often that of the enclosing block, and is missing on line 1 and for an unknown alias.
func syntaxError(path, source string, err error) error {
	lines := strings.SplitAfter(source, "\n")
	i := sort.Search(len(lines)-1, func(i int) bool {
		_, soFar := decode(strings.Join(lines[:i+1], ""))
		return soFar != nil && soFar.Error() == err.Error()
	})
	problem := parserPrefix.ReplaceAllString(err.Error(), "")
	hasOddSpace := func(text string) bool { return strings.ContainsAny(text, "\t\u00a0") }
	if odd := slices.IndexFunc(lines[:i+1], hasOddSpace); odd >= 0 {
		problem += fmt.Sprintf("; line %d has a tab or a no-break space: use plain spaces", odd+1)
	}
	return fmt.Errorf("%s:%d: not valid YAML: %s", path, i+1, problem)
}
