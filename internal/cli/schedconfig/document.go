package schedconfig

import (
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"sort"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// readDocument returns the root of the file's one document, which is null if there is none.
func readDocument(path string) (value, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return value{}, err
	}
	source, _, err := transform.String(unicode.BOMOverride(unicode.UTF8.NewDecoder()), string(data))
	if err != nil {
		return value{}, fmt.Errorf("%s: %w", path, err)
	}
	documents, err := parse(source)
	if err != nil {
		return value{}, syntaxError(path, source, err)
	}
	root := value{Node: &yaml.Node{}, file: path, name: "the file"}
	for _, document := range documents {
		switch content := root.child(document.Content[0], root.name); {
		case content.isNull(): // as after a closing ---
		case root.isNull():
			root = content
		default:
			return value{}, root.child(document, "").errorf("a second YAML document begins here: keep all the settings in one")
		}
	}
	return root, nil
}

func parse(source string) (documents []*yaml.Node, err error) {
	for decoder := yaml.NewDecoder(strings.NewReader(source)); ; {
		document := new(yaml.Node)
		if err := decoder.Decode(document); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, err
		}
		documents = append(documents, document)
	}
}

var parserPrefix = regexp.MustCompile(`^yaml: (line \d+: )?`)

// syntaxError blames the first line by which the parser has met err. The parser's own
// line is often that of the enclosing block, and is sometimes missing.
func syntaxError(path, source string, err error) error {
	lines := strings.SplitAfter(source, "\n")
	i := sort.Search(len(lines)-1, func(i int) bool {
		_, soFar := parse(strings.Join(lines[:i+1], ""))
		return soFar != nil && soFar.Error() == err.Error()
	})
	problem := parserPrefix.ReplaceAllString(err.Error(), "")
	hasOddSpace := func(line string) bool { return strings.ContainsAny(line, "\t\u00a0") }
	if odd := slices.IndexFunc(lines[:i+1], hasOddSpace); odd >= 0 {
		problem += fmt.Sprintf("; line %d has a tab or a no-break space: use plain spaces", odd+1)
	}
	return fmt.Errorf("%s:%d: not valid YAML: %s", path, i+1, problem)
}
