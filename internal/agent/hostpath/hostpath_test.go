package hostpath

import (
	"context"
	"os"
	"path/filepath"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// tree returns a folder with two small files, and a sparse one of the given size.
func tree(t *testing.T, size int64) string {
	t.Helper()
	root := t.TempDir()
	must(t, os.MkdirAll(filepath.Join(root, "one/two"), 0o755))
	for _, name := range []string{"bulk", "one/f", "one/two/f"} {
		must(t, os.WriteFile(filepath.Join(root, name), []byte("text"), 0o644))
	}
	must(t, os.Truncate(filepath.Join(root, "bulk"), size))
	return root
}

func TestDigestsTellTreesApart(t *testing.T) {
	write := func(name, text string) func(string) error {
		return func(root string) error { return os.WriteFile(filepath.Join(root, name), []byte(text), 0o644) }
	}
	for name, tc := range map[string]struct {
		change                 func(root string) error
		smallAlike, largeAlike bool
	}{
		"a rewrite":              {write("one/f", "text"), true, true},
		"other bytes":            {write("one/f", "next"), false, true},
		"another size":           {write("one/f", "longer"), false, false},
		"another name":           {write("one/g", ""), false, false},
		"a size three levels in": {write("one/two/f", "longer"), false, true},
		"another mode":           {func(root string) error { return os.Chmod(root+"/one/f", 0o755) }, false, true},
		"a link":                 {func(root string) error { return os.Symlink("f", root+"/one/two/link") }, false, true},
	} {
		for size, want := range map[int64]bool{10: tc.smallAlike, smallBytes + 1: tc.largeAlike} {
			original, changed := tree(t, size), tree(t, size)
			must(t, tc.change(changed))
			a, b := Describe(t.Context(), original, Outline), Describe(t.Context(), changed, Outline)
			if a.Digest == 0 || (a.Digest == b.Digest) != want {
				t.Errorf("with %s beside a file of %d bytes the digests are %x and %x, want alike: %t",
					name, size, a.Digest, b.Digest, want)
			}
		}
	}
}

func TestWhatCannotBeReadHasNoDigest(t *testing.T) {
	root := tree(t, smallBytes+1)
	late, cancel := context.WithCancel(t.Context())
	cancel()
	for name, state := range map[string]State{
		"a large file":       Describe(t.Context(), filepath.Join(root, "bulk"), Outline),
		"a large tree":       Describe(t.Context(), root, Contents),
		"a device":           Describe(t.Context(), os.DevNull, Outline),
		"a tree, if delayed": Describe(late, root, Outline),
	} {
		if !state.Exists() || state.Empty || state.Digest != 0 {
			t.Errorf("%s is %+v", name, state)
		}
	}
}
