package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"
)

// reaperImage is the name by which Testcontainers asks for its reaper, in Go and in Node.
const reaperImage = "testcontainers/ryuk:0.14.0"

// buildWith builds an image of busybox and further files, given by their paths in the image and on this machine.
// Programs bring their libraries. The instructions end the Dockerfile.
func (d *client) buildWith(tag string, files map[string]string, instructions string) {
	d.t.Helper()
	dir := d.t.TempDir()
	add := func(to, from string) {
		content, err := os.ReadFile(from)
		check(d.t, err)
		to = filepath.Join(dir, "root", to)
		check(d.t, os.MkdirAll(filepath.Dir(to), 0o755))
		check(d.t, os.WriteFile(to, content, 0o755))
	}
	loaders, _ := filepath.Glob("/lib*/ld-linux*") // ldd leaves it out for a program that needs nothing else.
	for _, loader := range loaders {
		add(loader, loader)
	}
	for to, from := range files {
		add(to, from)
		needs, _ := exec.Command("ldd", from).Output() // It fails for a script or a static program.
		for _, library := range regexp.MustCompile(`/\S+`).FindAllString(string(needs), -1) {
			add(library, library)
		}
	}
	dockerfile := "FROM " + busybox + "\nCOPY root /\n" + instructions
	check(d.t, os.WriteFile(filepath.Join(dir, "Dockerfile"), []byte(dockerfile), 0o600))
	d.run("build", "--tag", tag, dir)
}

// buildReaper gives the stand-in for Testcontainers' reaper the name of the real one.
func (d *client) buildReaper() {
	d.t.Helper()
	program := goBuild(d.t, ".", "build", "./internal/reaper")
	d.buildWith(reaperImage, map[string]string{"/bin/reaper": program},
		"LABEL org.testcontainers.ryuk=true\nEXPOSE 8080\nCMD [\"reaper\"]")
}

// goBuild runs a go command that makes a program, in a folder, and returns the program's path.
func goBuild(t testing.TB, dir, verb string, args ...string) string {
	t.Helper()
	program := filepath.Join(t.TempDir(), "program")
	// With the settings of `make build`, which has compiled most of it already.
	build := exec.Command("go", append([]string{verb, "-C", dir, "-trimpath", "-o", program}, args...)...)
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", build, err, out)
	}
	return program
}
