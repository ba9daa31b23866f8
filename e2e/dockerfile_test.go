package e2e

import (
	"archive/tar"
	"bytes"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/shoal-cluster/shoal/internal/testkit/lab"
)

// caRoots is where Go looks first for the roots that it trusts.
const caRoots = "/etc/ssl/certs/ca-certificates.crt"

func TestDockerfileAndComposeFile(t *testing.T) {
	h := privateLab(t, lab.HostSpec{Engine: lab.Classic}).Hosts[0]
	d := &client{t: t, from: h.Machine, host: h.EngineURL(), label: "dockerfile"}
	importBuilder(d, "stand-in")

	d.run("build", "--build-arg", "BUILDER=stand-in", "--build-arg", "COMMIT=abc123", "--tag", "shoal", checkout)

	contains(t, d.run("run", "--rm", "shoal", "version"), "shoal ", "commit abc123", "linux/")
	equal(t, "layers", d.run("image", "inspect", "--format", "{{len .RootFS.Layers}}", "shoal"), "2")
	contains(t, d.run("cp", d.run("create", "shoal")+":"+caRoots, "-"), "BEGIN CERTIFICATE")
	testComposeFile(t, h, d)
}

// importBuilder makes an image that stands in for golang's, which a lab cannot pull. For speed it
// has only the sources that Shoal needs, and has them compiled already. Files keep their paths.
func importBuilder(d *client, image string) {
	t := d.t
	var env struct{ GOROOT, GOTOOLDIR, GOMODCACHE, GOCACHE string }
	check(t, json.Unmarshal(goTool(t, "env", "-json"), &env))
	packages := listPackages(t)

	files := glob(t,
		caRoots,
		filepath.Join(env.GOROOT, "bin", "go"),
		filepath.Join(env.GOROOT, "go.env"),
		filepath.Join(env.GOROOT, "src", "go.mod"),
		filepath.Join(env.GOROOT, "pkg", "include", "*"),
		filepath.Join(env.GOTOOLDIR, "asm"),
		filepath.Join(env.GOTOOLDIR, "compile"),
		filepath.Join(env.GOTOOLDIR, "link"))
	for _, p := range packages {
		files = append(files, p.sources(t)...)
	}
	files = append(files, cacheEntries(t, env.GOCACHE, packages)...)

	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	addFile(t, w, "/bin/sh", lab.Tool("bin/busybox"))
	check(t, w.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: "tmp/", Mode: 0o1777}))
	for _, path := range slices.Compact(sorted(files)) {
		addFile(t, w, path, path)
	}
	check(t, w.Close())

	variables := "ENV GOPROXY=off PATH=/bin:" + env.GOROOT + "/bin GOROOT=" + env.GOROOT +
		" GOMODCACHE=" + env.GOMODCACHE + " GOCACHE=" + env.GOCACHE
	if r := d.pipe(&archive, "import", "--change", variables, "-", image); r.Status != 0 {
		t.Fatalf("import the builder: %s", r.Stderr)
	}
}

// A goPackage is a part of what `go list` prints.
type goPackage struct {
	Dir, Export                         string
	GoFiles, SFiles, HFiles, EmbedFiles []string
	Module                              *struct {
		Main       bool
		Dir, GoMod string
	}
}

// listPackages compiles Shoal as the Dockerfile does, and returns every package in it.
func listPackages(t testing.TB) []goPackage {
	var packages []goPackage
	list := json.NewDecoder(bytes.NewReader(goTool(t, "list", "-trimpath", "-export", "-deps", "-json", checkout)))
	for list.More() {
		var p goPackage
		check(t, list.Decode(&p))
		packages = append(packages, p)
	}
	return packages
}

// sources returns the package's files, and those by which Go trusts its module.
func (p goPackage) sources(t testing.TB) []string {
	var files []string
	if p.Module != nil {
		if p.Module.Main {
			return nil // the Dockerfile must bring these itself
		}
		files = glob(t, p.Module.GoMod, strings.TrimSuffix(p.Module.GoMod, ".mod")+".ziphash",
			filepath.Join(p.Module.Dir, "go.mod"))
	}
	for _, name := range slices.Concat(p.GoFiles, p.SFiles, p.HFiles, p.EmbedFiles) {
		files = append(files, filepath.Join(p.Dir, name))
	}
	return files
}

// cacheEntries returns the packages' compiled forms, and the entries of the build cache that lead to
// them. Should Go change the cache's layout, the build will merely be slow.
func cacheEntries(t testing.TB, cache string, packages []goPackage) []string {
	outputs := map[string]string{}
	for _, p := range packages {
		outputs[strings.TrimSuffix(filepath.Base(p.Export), "-d")] = p.Export
	}
	var files []string
	for _, action := range glob(t, filepath.Join(cache, "??", "*-a")) {
		entry, _ := os.ReadFile(action) // another go command may have trimmed it
		if fields := strings.Fields(string(entry)); len(fields) > 2 && outputs[fields[2]] != "" {
			files = append(files, action, outputs[fields[2]])
		}
	}
	return files
}

func goTool(t testing.TB, args ...string) []byte {
	cmd := exec.CommandContext(t.Context(), "go", args...)
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	cmd.Stderr = t.Output()
	out, err := cmd.Output()
	check(t, err)
	return out
}

func glob(t testing.TB, patterns ...string) []string {
	var files []string
	for _, pattern := range patterns {
		matches, err := filepath.Glob(pattern)
		check(t, err)
		files = append(files, matches...)
	}
	return files
}

func addFile(t testing.TB, w *tar.Writer, name, source string) {
	file, err := os.Open(source)
	check(t, err)
	defer file.Close()
	info, err := file.Stat()
	check(t, err)
	check(t, w.WriteHeader(&tar.Header{Name: strings.TrimPrefix(name, "/"), Mode: 0o755, Size: info.Size()}))
	_, err = io.Copy(w, file)
	check(t, err)
}
