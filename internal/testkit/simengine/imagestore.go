package simengine

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/distribution/reference"
)

const digestPrefix = "sha256:"

// imageConfig is the part of an OCI image configuration that we act on.
// As in the classic image store, its digest is the image's ID.
type imageConfig struct {
	Created      time.Time `json:"created"`
	OS           string    `json:"os"`
	Architecture string    `json:"architecture"`
	Config       struct {
		Cmd    []string
		Labels map[string]string `json:",omitempty"`
	} `json:"config"`
	RootFS struct {
		Type    string   `json:"type"`
		DiffIDs []string `json:"diff_ids"`
	} `json:"rootfs"`
}

// firstRelease is when revision 0 of every image was built. Each revision is a day younger.
var firstRelease = time.Date(2025, time.January, 1, 0, 0, 0, 0, time.UTC)

// release returns a revision of a tag, which is the same image wherever it is asked for.
func (e *Engine) release(tag string, revision int) imageConfig {
	config := imageConfig{Created: firstRelease.AddDate(0, 0, revision), OS: e.opts.OS, Architecture: e.opts.Arch}
	config.Config.Cmd, config.Config.Labels = []string{"serve"}, e.opts.ImageLabels
	if strings.HasPrefix(tag, "busybox:") || strings.HasPrefix(tag, "alpine:") {
		config.Config.Cmd = []string{"sh"}
	}
	config.RootFS.Type = "layers"
	config.RootFS.DiffIDs = []string{digestOf(fmt.Append(nil, tag, revision))}
	return config
}

func digestOf(content []byte) string {
	return fmt.Sprintf("%s%x", digestPrefix, sha256.Sum256(content))
}

type storedImage struct {
	imageConfig
	id      string
	tags    []string
	digests []string // as name@digest; only a pull gives one
}

func (e *Engine) storeImage(config imageConfig) *storedImage {
	id := digestOf(encode(config))
	if e.images[id] == nil {
		e.images[id] = &storedImage{imageConfig: config, id: id}
	}
	return e.images[id]
}

// setTag moves a canonical tag to the image.
func (e *Engine) setTag(tag string, img *storedImage) {
	e.untag(tag)
	e.tags[tag] = img
	img.tags = append(img.tags, tag)
	slices.Sort(img.tags)
}

func (e *Engine) untag(tag string) {
	if img := e.tags[tag]; img != nil {
		img.tags = slices.DeleteFunc(img.tags, func(t string) bool { return t == tag })
		delete(e.tags, tag)
	}
}

// canonical spells a reference as an engine lists it, such as busybox:latest.
func canonical(ref string) (string, error) {
	named, err := reference.ParseDockerRef(ref)
	if err != nil {
		return "", refuse(http.StatusBadRequest, "%v", err)
	}
	return reference.FamiliarString(named), nil
}

func mustCanonical(ref string) string {
	tag, err := canonical(ref)
	if err != nil {
		panic(fmt.Sprintf("simengine: image %q: %v", ref, err))
	}
	return tag
}

// repository strips the tag from a canonical reference.
func repository(tag string) string { return tag[:strings.LastIndex(tag, ":")] }

// findImage takes a tag, a name@digest, an ID or a prefix of one.
func (e *Engine) findImage(ref string) (*storedImage, error) {
	id := digestPrefix + strings.TrimPrefix(ref, digestPrefix)
	if img := e.tags[ref]; img != nil {
		return img, nil
	}
	if img := e.images[id]; img != nil {
		return img, nil
	}
	if len(id) == len(digestOf(nil)) && !strings.ContainsAny(id[len(digestPrefix):], ":/") {
		return nil, refuse(http.StatusNotFound, "No such image: %s", id)
	}
	name, err := canonical(ref)
	if err != nil {
		return nil, err
	}
	if img := e.tags[name]; img != nil {
		return img, nil
	}
	for _, img := range e.images {
		if strings.HasPrefix(img.id, id) || slices.Contains(img.digests, name) {
			return img, nil
		}
	}
	return nil, refuse(http.StatusNotFound, "No such image: %s", name)
}
