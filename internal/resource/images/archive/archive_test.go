package archive

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

type file struct{ Name, Content string }

func pack(t *testing.T, files ...file) *bytes.Buffer {
	t.Helper()
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for _, f := range files {
		check(t, w.WriteHeader(&tar.Header{Name: f.Name, Size: int64(len(f.Content))}))
		_, err := io.WriteString(w, f.Content)
		check(t, err)
	}
	check(t, w.Close())
	return &archive
}

func unpack(t *testing.T, archive io.Reader) (files []file) {
	t.Helper()
	for r := tar.NewReader(archive); ; {
		header, err := r.Next()
		if errors.Is(err, io.EOF) {
			return files
		}
		check(t, err)
		content, err := io.ReadAll(r)
		check(t, err)
		files = append(files, file{header.Name, string(content)})
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestArchiveLosesItsNamesHoweverItsEntriesAreSpelled(t *testing.T) {
	layer := file{"blobs/sha256/1", strings.Repeat("RepoTags", BufferSize/4)}
	for _, spelling := range []string{"NAME", "./NAME", "/NAME", "NAME/.", "blobs/../NAME", "NAME/x/.."} {
		spell := func(name string) string { return strings.Replace(spelling, "NAME", name, 1) }
		var stripped bytes.Buffer
		check(t, CopyWithoutNames(&stripped, pack(t,
			layer,
			file{spell("manifest.json"), `[{"Config":"c","RepoTags":["app:1"]}]`},
			file{spell("index.json"), `{"manifests":[{"digest":"d","annotations":{"io.containerd.image.name":"app:1"}}]}`},
			file{spell("repositories"), `{"app":{"1":"1"}}`},
		), NewContents("")))
		want := []file{
			layer,
			{spell("manifest.json"), `[{"Config":"c"}]`},
			{spell("index.json"), `{"manifests":[{"digest":"d"}]}`},
		}
		if diff := cmp.Diff(want, unpack(t, &stripped)); diff != "" {
			t.Errorf("entries spelled as %s (-want +got):\n%s", spelling, diff)
		}
	}
}

func TestUnsoundArchiveIsAnError(t *testing.T) {
	for name, archive := range map[string]io.Reader{
		"cut short":     io.LimitReader(pack(t, file{"layer", strings.Repeat("x", 2000)}), 1500),
		"huge manifest": pack(t, file{"manifest.json", strings.Repeat(" ", maxDocumentSize+1)}),
		"cut manifest":  pack(t, file{"manifest.json", `[{"RepoTags":["a:1"]`}),
		"a file twice":  pack(t, file{"config", "{}"}, file{"./config", "[]"}),
		"not a tar":     strings.NewReader(strings.Repeat(`{"message":"no space left on device"}`, 20)),
	} {
		if err := CopyWithoutNames(io.Discard, archive, NewContents("")); err == nil {
			t.Errorf("%s: no error", name)
		}
	}
}
