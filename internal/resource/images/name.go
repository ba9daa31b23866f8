package images

import (
	"regexp"
	"slices"
	"strings"

	"github.com/distribution/reference"

	"github.com/shoal-cluster/shoal/internal/wire/fault"
)

const idPrefix = "sha256:"

var (
	fullID    = regexp.MustCompile(`^(sha256:)?[0-9a-f]{64}$`)
	partialID = regexp.MustCompile(`^(sha256:)?[0-9a-f]+$`)
)

// name is a reference to an image, in the one spelling that the catalog uses.
type name struct {
	text  string
	isTag bool
}

func (n name) isDigest() bool { return strings.Contains(n.text, "@") }

func parseName(ref string) (name, error) {
	if fullID.MatchString(ref) {
		return name{text: idPrefix + strings.TrimPrefix(ref, idPrefix)}, nil
	}
	// This adds :latest, and drops a tag that stands beside a digest.
	parsed, err := reference.ParseDockerRef(ref)
	if err != nil {
		return name{}, fault.Invalid("%v", err)
	}
	_, isTag := parsed.(reference.Tagged)
	return name{text: reference.FamiliarString(parsed), isTag: isTag}, nil
}

// SplitTag splits a tag as engines list it, such as "localhost:5000/app:1", at
// its last colon.
func SplitTag(tag string) (repository, version string) {
	colon := strings.LastIndex(tag, ":")
	return tag[:colon], tag[colon+1:]
}

// Repository returns a reference without its tag or digest.
func Repository(ref string) string {
	ref, _, _ = strings.Cut(ref, "@")
	if colon := strings.LastIndex(ref, ":"); colon > strings.LastIndex(ref, "/") && ref[:colon+1] != idPrefix {
		return ref[:colon]
	}
	return ref
}

// hasDigestFor reports whether one of digests is in the repository of a tag.
func hasDigestFor(tag string, digests []string) bool {
	repository, _ := SplitTag(tag)
	return slices.ContainsFunc(digests, func(digest string) bool { return strings.HasPrefix(digest, repository+"@") })
}

// Join returns the reference that the API spells as two parameters, of which
// the second is a tag, a digest or empty.
func Join(repository, version string) string {
	if version == "" {
		return repository
	}
	// The second parameter wins over a version that is part of the first.
	if named, err := reference.ParseNormalizedNamed(repository); err == nil {
		repository = reference.FamiliarName(named)
	}
	if strings.Contains(version, ":") {
		return repository + "@" + version
	}
	return repository + ":" + version
}

// wholeRepository returns the short name of ref if that has neither tag nor
// digest, which to pull, push and save means every tag.
func wholeRepository(ref string) (repository string, whole bool) {
	named, err := reference.ParseNormalizedNamed(ref)
	if err != nil || !reference.IsNameOnly(named) {
		return "", false
	}
	return reference.FamiliarName(named), true
}
