package textfile

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
)

func TestRead(t *testing.T) {
	path := filepath.Join(t.TempDir(), "text")
	if _, err := Read(path); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing file gives %v", err)
	}
	for saved, want := range map[string]string{
		"":                      "",
		"né":                    "né",
		"\ufeffné":              "né",
		"\xff\xfen\x00\xe9\x00": "né",
		"\xfe\xff\x00n\x00\xe9": "né",
		"n\xe9":                 "n\ufffd",
		"\xff\xfen\x00\xe9":     "n\ufffd",
	} {
		if err := os.WriteFile(path, []byte(saved), 0o600); err != nil {
			t.Fatal(err)
		}
		if got, err := Read(path); got != want || err != nil {
			t.Errorf("%q reads as %q, %v; want %q", saved, got, err, want)
		}
	}
}
