package builds

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"strings"
	"testing"
)

func TestImages(t *testing.T) {
	args := map[string]*string{"GIVEN": new("given"), "UNSET": nil}
	for text, want := range map[string]string{
		"from --platform=linux/arm64 a:1 as Base\nFROM base\nFROM b":        "a:1 b",
		"FROM a AS a\nCOPY --chown=1 --from=\"b:2\" x y\nCOPY --from=A x y": "a b:2",
		"\uFEFFFROM \\ \r\n# comment\r\n\r\n  a\r\n":                        "a",
		"# escape=`\nFROM `\n a":                                            "a",
		"ARG R=reg V=\"1\"\nARG I=$R/app\nFROM ${I}:$V":                     "reg/app:1",
		"ARG GIVEN=default UNSET=kept\nFROM $GIVEN:$UNSET":                  "given:kept",
		"FROM ${GIVEN:-undeclared}\nARG GIVEN\nFROM a$GIVEN":                "undeclared a",
		"FROM a\nRUN echo \\\n FROM b":                                      "a",
		"FROM\nFROM --platform=x":                                           "--platform=x",
		"FROM a${B:+c}":                                                     "a${B:+c}",
	} {
		if got := strings.Join(BaseImages(text, args), " "); got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}

func TestFindInACompressedContext(t *testing.T) {
	var context bytes.Buffer
	compressed := gzip.NewWriter(&context)
	archive := tar.NewWriter(compressed)
	linkErr := archive.WriteHeader(&tar.Header{Name: "link", Typeflag: tar.TypeSymlink, Linkname: "sub/Dockerfile"})
	headerErr := archive.WriteHeader(&tar.Header{Name: "./sub/Dockerfile", Size: int64(len("FROM a"))})
	_, err := archive.Write([]byte("FROM a"))
	if err := errors.Join(linkErr, headerErr, err, archive.Close(), compressed.Close()); err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]string{"sub/Dockerfile": "FROM a", "link": "", "absent": ""} {
		if got := FindDockerfile(bytes.NewReader(context.Bytes()), name); got != want {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
}
