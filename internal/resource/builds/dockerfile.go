package builds

import (
	"archive/tar"
	"bufio"
	"cmp"
	"compress/gzip"
	"io"
	"os"
	"path"
	"regexp"
	"strings"
)

// The legacy builder cannot be stopped from pulling an image, so its Dockerfile is read before the build starts.
// BuildKit's parser would bring in a very large module for the three instructions that matter here.

const maxDockerfileSize = 16 << 20

// FindDockerfile reads a plain or gzipped build context up to the file of the given name, and returns that file.
// It returns "" if the file is a link or the context cannot be read, which leaves any error to the engine.
func FindDockerfile(context io.Reader, name string) string {
	buffered := bufio.NewReaderSize(context, 64<<10)
	context = buffered
	if magic, _ := buffered.Peek(2); string(magic) == "\x1f\x8b" {
		var err error
		if context, err = gzip.NewReader(buffered); err != nil {
			return ""
		}
	}
	for archive := tar.NewReader(context); ; {
		header, err := archive.Next()
		if err != nil {
			return ""
		}
		if path.Join("/", header.Name) == path.Join("/", name) {
			text, _ := io.ReadAll(io.LimitReader(archive, maxDockerfileSize))
			return string(text)
		}
	}
}

// BaseImages returns the images that a Dockerfile names in FROM and COPY --from, without its own stages.
// Args are the build arguments. Substitutions other than $A, ${A} and ${A:-B} stay as they are.
func BaseImages(text string, args map[string]*string) (refs []string) {
	globals, stages := variables{}, map[string]bool{}
	add := func(ref string) {
		if !stages[strings.ToLower(ref)] {
			refs = append(refs, ref)
		}
	}
	for _, words := range instructions(text) {
		switch keyword, operands := strings.ToUpper(words[0]), words[1:]; {
		case keyword == "ARG" && len(stages) == 0: // FROM sees only the arguments before the first stage.
			globals.declare(operands, args)
		case keyword == "FROM":
			for len(operands) > 1 && strings.HasPrefix(operands[0], "--") {
				operands = operands[1:]
			}
			add(globals.expand(operands[0]))
			stages[""] = true // This marks that the first stage has begun, even if it has no name.
			if len(operands) == 3 {
				stages[strings.ToLower(operands[2])] = true
			}
		case keyword == "COPY":
			for _, operand := range operands {
				if ref, ok := strings.CutPrefix(operand, "--from="); ok {
					add(unquote.Replace(ref))
				}
			}
		}
	}
	return refs
}

var (
	escapesWithBacktick = regexp.MustCompile("(?i)^(?:#.*=.*\n)*#\\s*escape\\s*=\\s*`")
	unquote             = strings.NewReplacer(`"`, "", `'`, "")
)

// instructions returns the words of each instruction that has an operand.
func instructions(text string) (all [][]string) {
	text, escape := strings.TrimPrefix(text, "\uFEFF"), `\`
	if escapesWithBacktick.MatchString(text) {
		escape = "`"
	}
	var joined strings.Builder
	for line := range strings.Lines(text) {
		if trimmed := strings.TrimSpace(line); trimmed == "" || trimmed[0] == '#' {
			continue
		}
		line, continues := strings.CutSuffix(strings.TrimRight(line, " \t\r\n"), escape)
		if joined.WriteString(line); continues {
			continue
		}
		if words := strings.Fields(joined.String()); len(words) > 1 {
			all = append(all, words)
		}
		joined.Reset()
	}
	return all
}

// variables has the values of a Dockerfile's ARGs.
type variables map[string]string

func (v variables) declare(operands []string, args map[string]*string) {
	for _, operand := range operands {
		name, value, hasDefault := strings.Cut(operand, "=")
		if given := args[name]; given != nil {
			v[name] = *given
		} else if hasDefault {
			v[name] = v.expand(value)
		}
	}
}

func (v variables) expand(word string) string {
	return os.Expand(unquote.Replace(word), func(expression string) string {
		if name, fallback, ok := strings.Cut(expression, ":-"); ok {
			return cmp.Or(v[name], fallback)
		}
		if strings.ContainsAny(expression, ":+-?#%/") {
			return "${" + expression + "}"
		}
		return v[expression]
	})
}
