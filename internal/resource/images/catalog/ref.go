package catalog

import (
	"regexp"
	"slices"
	"strings"

	"github.com/distribution/reference"
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
)

// IDPrefix begins the ID of every image.
const IDPrefix = "sha256:"

var (
	fullID    = regexp.MustCompile(`^(sha256:)?[0-9a-f]{64}$`)
	partialID = regexp.MustCompile(`^(sha256:)?[0-9a-f]+$`)
)

// Ref is a parsed reference to an image.
type Ref struct {
	// Name is a tag, a registry's digest or an ID, in the short form that the index and the records use.
	Name  string
	IsTag bool
}

// recentRefs spares each create the regular expressions of a parse, since a cluster runs few images many times.
var recentRefs, _ = lru.New[string, Ref](1024) // fails only for a size below 1

// ParseRef reads a reference as a client writes it.
func ParseRef(text string) (Ref, error) {
	if ref, known := recentRefs.Get(text); known {
		return ref, nil
	}
	text = strings.Clone(text) // It may be part of a whole request.
	ref, err := parseRef(text)
	if err == nil {
		recentRefs.Add(text, ref)
	}
	return ref, err
}

func parseRef(text string) (Ref, error) {
	if IsID(text) {
		return Ref{Name: withAlgorithm(text)}, nil
	}
	// This adds :latest, and drops a tag that stands beside a digest.
	parsed, err := reference.ParseDockerRef(text)
	if err != nil {
		return Ref{}, fault.Invalid("%v", err)
	}
	_, isTag := parsed.(reference.Tagged)
	return Ref{Name: reference.FamiliarString(parsed), IsTag: isTag}, nil
}

// IsID reports whether a name is the whole ID of an image.
func IsID(name string) bool { return fullID.MatchString(name) }

// IsDigest reports whether a name has the form repository@digest.
func IsDigest(name string) bool { return strings.Contains(name, "@") }

func withAlgorithm(id string) string { return IDPrefix + strings.TrimPrefix(id, IDPrefix) }

// HeldBy returns the image that e has under a name, for its default platform, or nil.
func HeldBy(e *view.Engine, name string) *view.Image {
	return first(e.Mirror.Images(), func(held *view.Image) bool { return HasName(held, name) })
}

// AllHeldBy returns the images that e has under a name, one for each platform.
func AllHeldBy(e *view.Engine, name string) (all []*view.Image) {
	for _, held := range e.Mirror.Images() {
		if HasName(held, name) {
			all = append(all, held)
		}
	}
	return all
}

// HasName reports whether a name is a copy's ID, or one of its tags or digests.
func HasName(held *view.Image, name string) bool {
	return held.ID == name || slices.Contains(held.Tags, name) || slices.Contains(held.Digests, name)
}

// NodesOf returns the node of each copy.
func NodesOf(copies []*view.Image) (nodes []*view.Engine) {
	for _, held := range copies {
		nodes = append(nodes, held.Engine)
	}
	return nodes
}

// pulledAs reports whether a copy is known to be in the registry repository of a tag. That is never known in the
// containerd store, which makes up a digest for every tag.
func pulledAs(held *view.Image, tag string) bool {
	prefix := tag[:strings.LastIndex(tag, ":")] + "@"
	inRepository := func(digest string) bool { return strings.HasPrefix(digest, prefix) }
	return !held.Containerd && slices.ContainsFunc(held.Digests, inRepository)
}

func first(copies []*view.Image, matches func(*view.Image) bool) *view.Image {
	if i := slices.IndexFunc(copies, matches); i >= 0 {
		return copies[i]
	}
	return nil
}
