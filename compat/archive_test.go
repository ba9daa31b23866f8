package compat

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"
)

func pack(t *testing.T, dir string) []byte {
	var packed bytes.Buffer
	compressed := gzip.NewWriter(&packed)
	archive := tar.NewWriter(compressed)
	must(t, errors.Join(archive.AddFS(os.DirFS(dir)), archive.Close(), compressed.Close()))
	return packed.Bytes()
}

// unpack returns a new folder with the files of a compressed archive.
func unpack(t *testing.T, path string) (dir string) {
	content, err := gzip.NewReader(bytes.NewReader(readFile(t, path)))
	must(t, err)
	dir = t.TempDir()
	for archive := tar.NewReader(content); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return dir
		}
		must(t, err)
		if header.Typeflag == tar.TypeReg {
			data, err := io.ReadAll(archive)
			path := filepath.Join(dir, header.Name)
			must(t, errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, data, 0o600)))
		}
	}
}

func readFile(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	return data
}

func compress(t *testing.T, data []byte) []byte {
	var packed bytes.Buffer
	compressed := gzip.NewWriter(&packed)
	_, err := compressed.Write(data)
	must(t, errors.Join(err, compressed.Close()))
	return packed.Bytes()
}
