package simengine

import (
	"archive/tar"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/docker/docker/api/types/events"
	"github.com/docker/docker/pkg/jsonmessage"
)

// An archive is laid out like that of docker save, but has no layers.
const manifestFile = "manifest.json"

type manifestEntry struct {
	Config   string // the file that has the image's configuration
	RepoTags []string
}

func (s *imageStore) save(c *call) error {
	refs := c.query["names"]
	if c.name != "" {
		refs = []string{c.name}
	}
	var (
		archive  bytes.Buffer
		manifest []manifestEntry
	)
	files := tar.NewWriter(&archive)
	for _, ref := range refs {
		img, err := s.find(ref)
		if err != nil {
			return refuse(statusOf(err), "reference does not exist")
		}
		file := "blobs/" + strings.Replace(img.id, ":", "/", 1)
		i := slices.IndexFunc(manifest, func(entry manifestEntry) bool { return entry.Config == file })
		if i < 0 {
			i, manifest = len(manifest), append(manifest, manifestEntry{Config: file})
			if err := addFile(files, file, encode(img.imageConfig)); err != nil {
				return err
			}
			s.emit(events.ActionSave, img.id, img.id)
		}
		// An image that is saved by its ID travels without tags.
		if tag, _ := canonical(ref); s.byTag[tag] == img {
			manifest[i].RepoTags = append(manifest[i].RepoTags, tag)
		}
	}
	if err := errors.Join(addFile(files, manifestFile, encode(manifest)), files.Close()); err != nil {
		return err
	}
	return c.replyBytes(http.StatusOK, "application/x-tar", archive.Bytes())
}

func addFile(files *tar.Writer, name string, content []byte) error {
	if err := files.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(content))}); err != nil {
		return err
	}
	_, err := files.Write(content)
	return err
}

func (s *imageStore) load(c *call) error {
	var progress bytes.Buffer
	report := func(m jsonmessage.JSONMessage) { progress.Write(append(encode(m), '\r', '\n')) }
	err := s.loadArchive(c.body, func(line string) { report(jsonmessage.JSONMessage{Stream: line + "\n"}) })
	if err != nil {
		// An engine sends status 200 before it reads the archive, so the error goes into the stream.
		report(jsonmessage.JSONMessage{Error: &jsonmessage.JSONError{Message: err.Error()}})
	}
	return c.replyBytes(http.StatusOK, jsonType, progress.Bytes())
}

func (s *imageStore) loadArchive(archive []byte, say func(string)) error {
	files, err := unpack(archive)
	if err != nil {
		return err
	}
	var manifest []manifestEntry
	if err := json.Unmarshal(files[manifestFile], &manifest); err != nil {
		return errors.New("invalid archive: does not contain a manifest.json")
	}
	for _, entry := range manifest {
		var config imageConfig
		if err := json.Unmarshal(files[entry.Config], &config); err != nil {
			return err
		}
		if len(config.Config.Cmd) == 0 {
			config.Config.Cmd = []string{"sh"}
		}
		img := s.add(config)
		for _, ref := range entry.RepoTags {
			tag, err := canonical(ref)
			if err != nil {
				return err
			}
			s.setTag(tag, img)
			say("Loaded image: " + tag)
		}
		if len(entry.RepoTags) == 0 {
			say("Loaded image ID: " + img.id)
		}
		s.emit(events.ActionLoad, img.id, img.id)
	}
	return nil
}

func unpack(archive []byte) (map[string][]byte, error) {
	files := map[string][]byte{}
	for reader := tar.NewReader(bytes.NewReader(archive)); ; {
		header, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return files, nil
		}
		if err != nil {
			return nil, err
		}
		if files[header.Name], err = io.ReadAll(reader); err != nil {
			return nil, err
		}
	}
}
