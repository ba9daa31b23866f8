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

// firstBuild is when revision 0 of every image was built. Each revision is a day younger.
var firstBuild = time.Date(2025, time.January, 1, 0, 0, 0, 0, time.UTC)

// build makes up the image that is a given revision of a tag. Every engine of a platform makes up the same one.
func (s *imageStore) build(tag string, revision int) imageConfig {
	config := imageConfig{Created: firstBuild.AddDate(0, 0, revision), OS: s.opts.OS, Architecture: s.opts.Arch}
	config.Config.Cmd, config.Config.Labels = []string{"serve"}, s.opts.ImageLabels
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

// An imageStore holds images and their tags, and pulls, loads and saves them.
type imageStore struct {
	opts   *Options
	mu     *lock
	clock  *clock
	events *eventLog
	index  *containerIndex

	byID, byTag map[string]*storedImage
}

func (s *imageStore) add(config imageConfig) *storedImage {
	id := digestOf(encode(config))
	if s.byID[id] == nil {
		s.byID[id] = &storedImage{imageConfig: config, id: id}
	}
	return s.byID[id]
}

// setTag moves a canonical tag to the image.
func (s *imageStore) setTag(tag string, img *storedImage) {
	s.untag(tag)
	s.byTag[tag] = img
	img.tags = append(img.tags, tag)
	slices.Sort(img.tags)
}

func (s *imageStore) untag(tag string) {
	if img := s.byTag[tag]; img != nil {
		img.tags = slices.DeleteFunc(img.tags, func(t string) bool { return t == tag })
		delete(s.byTag, tag)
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

// find takes a tag, a name@digest, an ID or a prefix of one.
func (s *imageStore) find(ref string) (*storedImage, error) {
	id := digestPrefix + strings.TrimPrefix(ref, digestPrefix)
	if img := s.byTag[ref]; img != nil {
		return img, nil
	}
	if img := s.byID[id]; img != nil {
		return img, nil
	}
	if len(id) == len(digestOf(nil)) && !strings.ContainsAny(id[len(digestPrefix):], ":/") {
		return nil, refuse(http.StatusNotFound, "No such image: %s", id)
	}
	name, err := canonical(ref)
	if err != nil {
		return nil, err
	}
	if img := s.byTag[name]; img != nil {
		return img, nil
	}
	for _, img := range s.byID {
		if strings.HasPrefix(img.id, id) || slices.Contains(img.digests, name) {
			return img, nil
		}
	}
	return nil, refuse(http.StatusNotFound, "No such image: %s", name)
}
