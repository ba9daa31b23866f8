package images

import (
	"strings"

	"github.com/distribution/reference"

	"github.com/shoal-cluster/shoal/internal/resource/images/catalog"
)

// SplitTag splits a tag as engines list it, such as "localhost:5000/app:1", at
// its last colon.
func SplitTag(tag string) (repository, version string) {
	colon := strings.LastIndex(tag, ":")
	return tag[:colon], tag[colon+1:]
}

// Repository returns a reference without its tag or digest.
func Repository(ref string) string {
	ref, _, _ = strings.Cut(ref, "@")
	if colon := strings.LastIndex(ref, ":"); colon > strings.LastIndex(ref, "/") && ref[:colon+1] != catalog.IDPrefix {
		return ref[:colon]
	}
	return ref
}

// Join returns the reference that the API passes as two parameters. The version is a tag, a digest or empty.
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

// wholeRepository returns the short name of ref if ref has neither a tag nor a digest. Pull, push and save take
// such a reference to mean every tag of the repository.
func wholeRepository(ref string) (repository string, whole bool) {
	named, err := reference.ParseNormalizedNamed(ref)
	if err != nil || !reference.IsNameOnly(named) {
		return "", false
	}
	return reference.FamiliarName(named), true
}

// tagsAmong returns the tags among refs, in their short form. It leaves out digests and IDs, which cannot move, and
// malformed references, which the engine will refuse.
func tagsAmong(refs ...string) (tags []string) {
	for _, text := range refs {
		if ref, err := catalog.ParseRef(text); err == nil && ref.IsTag {
			tags = append(tags, ref.Name)
		}
	}
	return tags
}
