package main

import (
	"go/parser"
	"go/token"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"
)

const module = "github.com/shoal-cluster/shoal/"

// layers is the one way that imports run, top first. The other internal
// packages lie below them all, and may import each other.
var layers = [][]string{
	{"."},
	{"internal/cli"},
	{"api"},
	{"cluster"},
	{"internal/observe/doctor", "internal/placement/queue", "internal/cli/schedconfig", "internal/cli/simulate"},
	{"scheduler"},
	{"scheduler/filter", "scheduler/strategy", "scheduler/internal/kube"},
	{"scheduler/node"},
	{"discovery"},
}

// support holds the trees that run Shoal, or stand in for engines, for the demo and for tests.
var support = []string{"bench", "compat", "e2e", "examples", "integration", "internal/testkit/await", "internal/testkit/browser", "internal/testkit/chaos", "internal/testkit/demo", "internal/testkit/enginetest", "internal/testkit/lab", "internal/testkit/simengine", "scheduler/internal/nodetest"}

func within(pkg, tree string) bool { return pkg == tree || strings.HasPrefix(pkg, tree+"/") }

func isSupport(pkg string) bool {
	return slices.ContainsFunc(support, func(tree string) bool { return within(pkg, tree) })
}

// depth returns pkg's layer, or -1 if it has none.
func depth(pkg string) int {
	layer := slices.IndexFunc(layers, func(members []string) bool { return slices.Contains(members, pkg) })
	if layer < 0 && within(pkg, "internal") {
		return len(layers)
	}
	return layer
}

// productImports returns the imports of each package that is not support, by
// its folder. It reads the files of every platform, and no tests.
func productImports(t *testing.T) map[string][]string {
	t.Helper()
	imports := map[string][]string{}
	err := fs.WalkDir(os.DirFS("."), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && (isSupport(name) || entry.Name() == "testdata" || name != "." && entry.Name()[0] == '.'):
			return fs.SkipDir
		case !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go"):
			return nil
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.ImportsOnly)
		if err != nil {
			return err
		}
		pkg := path.Dir(name)
		all := imports[pkg]
		for _, spec := range file.Imports {
			imported, _ := strconv.Unquote(spec.Path.Value) // the parser has checked it
			all = append(all, imported)
		}
		slices.Sort(all)
		imports[pkg] = slices.Compact(all)
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	for _, pkg := range slices.Concat(layers...) {
		if _, found := imports[pkg]; !found {
			t.Fatalf("%s is among the layers, but has no source", pkg)
		}
	}
	return imports
}

func TestImportsRunOneWay(t *testing.T) {
	imports := productImports(t)
	for _, pkg := range slices.Sorted(maps.Keys(imports)) {
		from := depth(pkg)
		if from < 0 {
			t.Errorf("%s has no layer: give it one, or move it under internal", pkg)
		}
		for _, imported := range imports[pkg] {
			if target, ours := strings.CutPrefix(imported, module); ours && !isSupport(target) {
				if to := depth(target); to <= from && to < len(layers) {
					t.Errorf("%s imports %s, which is not below it", pkg, target)
				}
			}
		}
	}
}

func TestProductImportsNoTestCode(t *testing.T) {
	for pkg, imports := range productImports(t) {
		for _, imported := range imports {
			target, ours := strings.CutPrefix(imported, module)
			demoCommand := pkg == "internal/cli" && target == "internal/testkit/demo"
			if within(imported, "testing") || imported == "net/http/httptest" || ours && isSupport(target) && !demoCommand {
				t.Errorf("%s imports %s, which is for tests and the demo", pkg, target)
			}
		}
	}
}
