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

// layers is the one way that imports run, top first. A package belongs to the longest entry that contains
// it. It may import the packages of its own entry, and those of the entries below.
var layers = []string{
	".",
	"internal/cli",
	"internal/manager",
	"internal/manager/member",
	"api",
	"cluster",
	"internal/observe", // what reads the rest, and reports on it
	"internal/placement",
	"internal/placement/ledger",
	"internal/reschedule",
	"internal/resource",
	"internal/view",
	"internal/manager/leadership",
	"internal/manager/peers",
	"internal/manager/access",
	"internal/engine",
	"internal/agent",
	"internal/placement/queue",
	"scheduler",
	"discovery",
	"internal/store",
	"internal/observe/metrics", // what the rest records into
	"internal/observe/report",
	"internal/wire",
}

// support holds the trees that run Shoal, or stand in for engines, for the demo and for tests.
var support = []string{
	"bench", "compat", "e2e", "examples", "integration", "internal/testkit", "scheduler/internal/nodetest",
}

func within(pkg, tree string) bool { return pkg == tree || strings.HasPrefix(pkg, tree+"/") }

func isSupport(pkg string) bool {
	return slices.ContainsFunc(support, func(tree string) bool { return within(pkg, tree) })
}

// depth returns the index of pkg's layer, or -1 if it has none.
func depth(pkg string) int {
	layer := slices.Index(layers, pkg)
	if parent := path.Dir(pkg); layer < 0 && parent != "." {
		return depth(parent)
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
	for _, layer := range layers {
		if _, err := os.Stat(layer); err != nil {
			t.Fatalf("a layer has no folder: %v", err)
		}
	}
	return imports
}

func TestImportsRunOneWay(t *testing.T) {
	imports := productImports(t)
	for _, pkg := range slices.Sorted(maps.Keys(imports)) {
		from := depth(pkg)
		if from < 0 {
			t.Errorf("%s has no layer: move it into a group, or give it one", pkg)
		}
		for _, imported := range imports[pkg] {
			if target, ours := strings.CutPrefix(imported, module); ours && !isSupport(target) && depth(target) < from {
				t.Errorf("%s imports %s, which is above it", pkg, target)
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
