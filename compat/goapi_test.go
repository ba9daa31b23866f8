package compat

import (
	"fmt"
	"go/constant"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/shoal-cluster/shoal/"

// unpromised are the trees outside internal that are for the shoal command or its tests alone.
var unpromised = []string{"api", "bench", "cluster", "compat", "e2e", "integration"}

func goList(t *testing.T, args ...string) string {
	t.Helper()
	var complaint strings.Builder
	cmd := exec.CommandContext(t.Context(), "go", append([]string{"list"}, args...)...)
	cmd.Dir, cmd.Stderr = "..", &complaint
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("go list: %v: %s", err, &complaint)
	}
	return strings.TrimSpace(string(out))
}

// load returns what the compiler has exported of a package.
func load(t *testing.T, path string) *types.Package {
	t.Helper()
	pkg, err := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) {
		return os.Open(goList(t, "-export", "-f", "{{.Export}}", path))
	}).Import(path)
	must(t, err)
	return pkg
}

func labels(t *testing.T) (lines []string) {
	scope := load(t, module+"internal/wire/label").Scope()
	for _, name := range scope.Names() {
		if c, ok := scope.Lookup(name).(*types.Const); ok && c.Val().Kind() == constant.String {
			lines = append(lines, "label "+constant.StringVal(c.Val()))
		}
	}
	return lines
}

func goAPI(t *testing.T) (lines []string) {
	for path := range strings.FieldsSeq(goList(t, "-f", `{{if ne .Name "main"}}{{.ImportPath}}{{end}}`, "./...")) {
		short := strings.TrimPrefix(path, module)
		folders := strings.Split(short, "/")
		if slices.Contains(folders, "internal") || slices.Contains(unpromised, folders[0]) {
			continue
		}
		scope := load(t, path).Scope()
		for _, name := range scope.Names() {
			if token.IsExported(name) {
				for _, line := range declaration(scope.Lookup(name)) {
					lines = append(lines, "go "+short+": "+line)
				}
			}
		}
	}
	return lines
}

func declaration(object types.Object) []string {
	name, typ := object.Name(), object.Type()
	switch object := object.(type) {
	case *types.Const:
		return []string{fmt.Sprintf("const %s %s = %s", name, spell(typ), object.Val().ExactString())}
	case *types.Func:
		return []string{"func " + name + strings.TrimPrefix(spell(typ), "func")}
	case *types.TypeName:
		return append(typeAndFields(name, typ.Underlying()), methods(name, typ)...)
	}
	return []string{fmt.Sprintf("var %s %s", name, spell(typ))}
}

// typeAndFields has a line for each field, but one for a whole interface: a further method
// would break those who implement it.
func typeAndFields(name string, typ types.Type) []string {
	fields, isStruct := typ.(*types.Struct)
	if !isStruct {
		return []string{fmt.Sprintf("type %s %s", name, spell(typ))}
	}
	lines := []string{fmt.Sprintf("type %s struct", name)}
	for field := range fields.Fields() {
		if field.Exported() {
			lines = append(lines, fmt.Sprintf("field %s.%s %s", name, field.Name(), spell(field.Type())))
		}
	}
	return lines
}

func methods(name string, typ types.Type) (lines []string) {
	onValue := types.NewMethodSet(typ)
	for selection := range types.NewMethodSet(types.NewPointer(typ)).Methods() {
		method, receiver := selection.Obj(), name
		if onValue.Lookup(method.Pkg(), method.Name()) == nil {
			receiver = "*" + name
		}
		if method.Exported() {
			signature := strings.TrimPrefix(spell(method.Type()), "func")
			lines = append(lines, fmt.Sprintf("method (%s) %s%s", receiver, method.Name(), signature))
		}
	}
	return lines
}

// spell leaves out the names of a function's parameters, which are no part of the promise.
func spell(typ types.Type) string {
	if f, ok := typ.(*types.Signature); ok {
		typ = types.NewSignatureType(nil, nil, nil, unnamed(f.Params()), unnamed(f.Results()), f.Variadic())
	}
	return types.TypeString(typ, func(pkg *types.Package) string { return strings.TrimPrefix(pkg.Path(), module) })
}

func unnamed(tuple *types.Tuple) *types.Tuple {
	var params []*types.Var
	for v := range tuple.Variables() {
		params = append(params, types.NewParam(token.NoPos, nil, "", v.Type()))
	}
	return types.NewTuple(params...)
}
