package compat

import (
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// developerPages are the pages in docs/ that promise nothing to users.
var developerPages = []string{"architecture.md", "development.md"}

// pathParameter is a parameter of a route. The docs and the code need not give it the same name.
var pathParameter = regexp.MustCompile(`\{\w+\}`)

// userDocs is the text of the README and of the pages for users.
type userDocs string

func readUserDocs(t *testing.T) userDocs {
	pages, err := filepath.Glob("../docs/*.md")
	must(t, err)
	var all strings.Builder
	for _, page := range append(pages, "../README.md") {
		if !slices.Contains(developerPages, filepath.Base(page)) {
			text, err := os.ReadFile(page)
			must(t, err)
			all.WriteString(pathParameter.ReplaceAllString(string(text), "{}"))
		}
	}
	return userDocs(all.String())
}

// show reports whether the docs have the name, other than as the start of a longer one.
func (d userDocs) show(name string) bool {
	name = pathParameter.ReplaceAllString(name, "{}")
	return regexp.MustCompile(regexp.QuoteMeta(name) + `[^\w/-]`).MatchString(string(d))
}

// goDeclaration finds the package, any receiver, and the name in a line from goAPI.
var goDeclaration = regexp.MustCompile(`^go (\S+): \w+ (?:\(\*?(\w+)\) )?([\w.]+)`)

// usedByExamples returns those lines from goAPI whose declarations the Go examples use.
func usedByExamples(t *testing.T, lines []string) []string {
	used := map[string]bool{}
	for _, object := range objectsInExamples(t) {
		pkg := object.Pkg()
		if pkg == nil || !strings.HasPrefix(pkg.Path(), module) {
			continue
		}
		prefix := strings.TrimPrefix(pkg.Path(), module) + "."
		for _, name := range pkg.Scope().Names() {
			declared := pkg.Scope().Lookup(name)
			if member, _, _ := types.LookupFieldOrMethod(declared.Type(), true, pkg, object.Name()); member == object {
				used[prefix+name], used[prefix+name+"."+object.Name()] = true, true
			} else if declared == object {
				used[prefix+name] = true
			}
		}
	}
	return slices.DeleteFunc(lines, func(line string) bool {
		names := slices.DeleteFunc(goDeclaration.FindStringSubmatch(line)[1:], func(name string) bool { return name == "" })
		return !used[strings.Join(names, ".")]
	})
}

// objectsInExamples type-checks each example_test.go, and returns what its identifiers refer to.
func objectsInExamples(t *testing.T) (objects []types.Object) {
	files := token.NewFileSet()
	config := types.Config{Importer: importer.ForCompiler(files, "gc", func(path string) (io.ReadCloser, error) {
		return os.Open(goList(t, "-export", "-f", "{{.Export}}", path))
	})}
	const examples = `{{range .XTestGoFiles}}{{if eq . "example_test.go"}}{{$.Dir}}/{{.}}{{end}}{{end}}`
	for path := range strings.Lines(goList(t, "-f", examples, "./...")) {
		file, err := parser.ParseFile(files, strings.TrimSpace(path), nil, 0)
		must(t, err)
		info := types.Info{Uses: map[*ast.Ident]types.Object{}}
		_, err = config.Check("example", files, []*ast.File{file}, &info)
		must(t, err)
		for _, object := range info.Uses {
			objects = append(objects, object)
		}
	}
	return objects
}
