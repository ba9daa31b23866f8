package images

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// maxArchiveItems bounds the files of an archive, and the references among them, that are remembered.
const maxArchiveItems = 1 << 17

// contents is what has passed in an image archive. Its digests are of the bytes themselves, and
// so do not rest on the word of the node that wrote it.
type contents struct {
	// files has the digest of each JSON document by its path, and nothing for other files.
	files map[string]string
	// references has, by a document's digest, the manifests that an index lists or the
	// configuration of a manifest. A configuration has none.
	references map[string][]string
	// manifest is manifest.json, by which the classic store loads an archive.
	manifest gjson.Result
	// chosen is the digest of the platform's manifest that the classic store is to load, if it
	// matters, and chosenEntry is that manifest as manifest.json would list it.
	chosen, chosenEntry string
	items               int
}

func newContents() *contents {
	return &contents{files: map[string]string{}, references: map[string][]string{}}
}

func archivePath(name string) string { return path.Clean("/" + name) }

func (c *contents) noteFile(name string) error {
	if _, repeated := c.files[archivePath(name)]; repeated { // engines differ in which one they read
		return fmt.Errorf("the archive has %s twice", name)
	}
	c.files[archivePath(name)] = ""
	if c.items += 1 + len(name)/256; c.items > maxArchiveItems {
		return errors.New("the archive has too many files")
	}
	return nil
}

// noteManifest returns what manifest.json should say. The containerd store writes it last, and
// for the platform that it prefers itself.
func (c *contents) noteManifest(name string, manifest gjson.Result) gjson.Result {
	if c.chosenEntry != "" {
		manifest = gjson.Parse("[" + c.chosenEntry + "]")
	}
	if archivePath(name) == "/manifest.json" {
		c.manifest = manifest
	}
	return manifest
}

func (c *contents) noteDocument(name string, data []byte) {
	// It is decoded as engines do, which ignore the case of keys and take the last of equal ones.
	type descriptor struct{ Digest string }
	var document struct {
		Manifests []descriptor
		Config    descriptor
	}
	if json.Unmarshal(data, &document) != nil {
		return
	}
	var references []string
	for _, reference := range append(document.Manifests, document.Config) {
		if fullID.MatchString(reference.Digest) {
			references = append(references, reference.Digest)
		} else if reference.Digest != "" {
			references = append(references, "unknown")
		}
	}
	digest := fmt.Sprintf("%s%x", idPrefix, sha256.Sum256(data))
	c.files[archivePath(name)], c.references[digest] = digest, references
	c.items += len(references)
	if digest == c.chosen {
		layers := []string{}
		for _, layer := range gjson.GetBytes(data, "layers.#.digest").Array() {
			layers = append(layers, blobPath(layer))
		}
		c.chosenEntry = rawjson.Encode(struct {
			Config string
			Layers []string
		}{blobPath(gjson.GetBytes(data, "config.digest")), layers})
	}
}

func blobPath(digest gjson.Result) string { return "blobs/" + strings.Replace(digest.Str, ":", "/", 1) }

// ends returns the digests at which the references from an ID end: those of configurations, and
// of documents that the archive lacks.
func (c *contents) ends(id string) (found []string) {
	visited := map[string]bool{}
	for pending := []string{id}; len(pending) > 0; pending = pending[1:] {
		references := c.references[pending[0]]
		if visited[pending[0]] {
			continue
		}
		if visited[pending[0]] = true; len(references) == 0 {
			found = append(found, pending[0])
		}
		pending = append(pending, references...)
	}
	return found
}

// derives reports whether an engine that loaded the archive as one ID has got the image with
// another. A configuration names every layer by its digest, which engines check. A document that
// the archive lacks counts too, since the engine may have it from an earlier load.
func (c *contents) derives(loaded, original string, containerd bool) bool {
	got := c.ends(loaded)
	if _, indexed := c.files["/index.json"]; containerd && !indexed {
		// The containerd store makes up a manifest for the archive of an old engine.
		got = nil
		for _, entry := range c.manifest.Array() {
			image := rawjson.From(entry)
			got = append(got, c.files[archivePath(image.Get("Config").Str)])
		}
	}
	wanted := c.ends(original)
	return loaded == original || len(got) > 0 && !slices.ContainsFunc(got, func(config string) bool { return !slices.Contains(wanted, config) })
}

// check fails if the archive lacks a file that its images need.
func (c *contents) check() error {
	if len(c.manifest.Array()) == 0 {
		return errors.New("the archive has no whole image")
	}
	for _, image := range c.manifest.Array() {
		for _, file := range append(image.Get("Layers").Array(), image.Get("Config")) {
			if _, present := c.files[archivePath(file.Str)]; !present {
				return fmt.Errorf("the archive lacks %s", file.Str)
			}
		}
	}
	return nil
}
