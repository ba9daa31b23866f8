package archive

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// maxItems bounds how many files and references are remembered of one archive.
const maxItems = 1 << 17

var validDigest = regexp.MustCompile(`^(sha256:)?[0-9a-f]{64}$`)

// Contents describes the files of an archive. Its digests are computed from the bytes themselves, so they do not
// depend on trusting the node that wrote the archive.
type Contents struct {
	// files has every file by its path. The value is the digest for a JSON document, and empty for other files.
	files map[string]string
	// references has, by the digest of a document, the digests that it refers to: an index refers to its manifests,
	// a manifest to its configuration, and a configuration to nothing.
	references map[string][]string
	// manifest is manifest.json, by which the classic store loads an archive.
	manifest gjson.Result
	// chosen is the digest that was passed to NewContents. Once that manifest has been read, chosenEntry is its
	// entry for manifest.json.
	chosen, chosenEntry string
	items               int
}

// NewContents returns the Contents of an archive that has yet to be read. Manifest is the digest of the platform's
// manifest that the classic store is to load from it, or empty if the archive may decide.
func NewContents(manifest string) *Contents {
	return &Contents{files: map[string]string{}, references: map[string][]string{}, chosen: manifest}
}

func cleanPath(name string) string { return path.Clean("/" + name) }

func (c *Contents) noteFile(name string) error {
	if _, repeated := c.files[cleanPath(name)]; repeated { // engines differ in which one they read
		return fmt.Errorf("the archive has %s twice", name)
	}
	c.files[cleanPath(name)] = ""
	if c.items += 1 + len(name)/256; c.items > maxItems {
		return errors.New("the archive has too many files")
	}
	return nil
}

// noteManifest returns what manifest.json should say. The containerd store writes that file for its own platform,
// which need not be the chosen one. It writes it last, so the chosen manifest has been read by now.
func (c *Contents) noteManifest(name string, manifest gjson.Result) gjson.Result {
	if c.chosenEntry != "" {
		manifest = gjson.Parse("[" + c.chosenEntry + "]")
	}
	if cleanPath(name) == "/manifest.json" {
		c.manifest = manifest
	}
	return manifest
}

func (c *Contents) noteDocument(name string, data []byte) {
	// This uses encoding/json as engines do, so that keys that repeat or differ in case are read the same way.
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
		if validDigest.MatchString(reference.Digest) {
			references = append(references, reference.Digest)
		} else if reference.Digest != "" {
			references = append(references, "unknown")
		}
	}
	digest := fmt.Sprintf("sha256:%x", sha256.Sum256(data))
	c.files[cleanPath(name)], c.references[digest] = digest, references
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

// leaves follows the references from an ID, and returns the digests at which they end. Those belong to
// configurations, and to documents that the archive lacks.
func (c *Contents) leaves(id string) (found []string) {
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

// HasSeveralImages reports whether an ID is that of an OCI index which lists more than one image.
func (c *Contents) HasSeveralImages(id string) bool { return len(c.leaves(id)) > 1 }

// Proves reports whether an engine that loaded the archive under the ID loaded has got the image with the ID
// original, and nothing else. Containerd says which image store that engine has.
//
// It is enough to compare configurations, because they name every layer by its digest, and engines check those.
// A document that the archive lacks must match too, since the engine may have it from an earlier load.
func (c *Contents) Proves(loaded, original string, containerd bool) bool {
	got := c.leaves(loaded)
	if _, indexed := c.files["/index.json"]; containerd && !indexed {
		// The containerd store makes up a manifest for the archive of an old engine.
		got = nil
		for _, entry := range c.manifest.Array() {
			image := rawjson.From(entry)
			got = append(got, c.files[cleanPath(image.Get("Config").Str)])
		}
	}
	wanted := c.leaves(original)
	unwanted := func(config string) bool { return !slices.Contains(wanted, config) }
	return loaded == original || len(got) > 0 && !slices.ContainsFunc(got, unwanted)
}

// CheckComplete returns an error if the archive lacks a file that its images need.
func (c *Contents) CheckComplete() error {
	if len(c.manifest.Array()) == 0 {
		return errors.New("the archive has no whole image")
	}
	for _, image := range c.manifest.Array() {
		for _, file := range append(image.Get("Layers").Array(), image.Get("Config")) {
			if _, present := c.files[cleanPath(file.Str)]; !present {
				return fmt.Errorf("the archive lacks %s", file.Str)
			}
		}
	}
	return nil
}
