package simengine

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"
	"time"
)

// A tree holds a volume's files by their paths within it. Its root is "".
type tree map[string]file

type file struct {
	header  tar.Header
	content []byte
}

func newTree(made time.Time) tree {
	return tree{"": {header: tar.Header{Typeflag: tar.TypeDir, Mode: 0o755, ModTime: made}}}
}

// locate finds the volume that holds a path in a container. It returns that volume's files and the path in it.
func (s *volumeStore) locate(ctr *storedContainer, absolute string) (tree, string) {
	for _, m := range ctr.mounts {
		if rest, under := strings.CutPrefix(absolute, m.Destination); under && (rest == "" || rest[0] == '/') {
			return s.files[m.Name], rest
		}
	}
	return nil, ""
}

// getArchive serves only whole volumes.
func (s *volumeStore) getArchive(c *call, ctr *storedContainer) error {
	wanted := c.query.Get("path")
	files, within := s.locate(ctr, wanted)
	if files == nil || within != "" {
		return refuse(http.StatusNotFound, "Could not find the file %s in container %s", wanted, c.name)
	}
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		header := files[name].header
		if header.Name = path.Base(wanted) + name; header.Typeflag == tar.TypeDir {
			header.Name += "/"
		}
		if err := w.WriteHeader(&header); err != nil {
			return err
		}
		if _, err := w.Write(files[name].content); err != nil {
			return err
		}
	}
	if err := w.Close(); err != nil {
		return err
	}
	return c.replyBytes(http.StatusOK, "application/x-tar", archive.Bytes())
}

// putArchive keeps only what lands in a volume.
func (s *volumeStore) putArchive(c *call, ctr *storedContainer) error {
	for r := tar.NewReader(bytes.NewReader(c.body)); ; {
		header, err := r.Next()
		if errors.Is(err, io.EOF) {
			return c.replyEmpty(http.StatusOK)
		}
		if err != nil {
			return err
		}
		content, err := io.ReadAll(r)
		if err != nil {
			return err
		}
		if files, within := s.locate(ctr, path.Join(c.query.Get("path"), header.Name)); files != nil {
			files[within] = file{*header, content}
		}
	}
}
