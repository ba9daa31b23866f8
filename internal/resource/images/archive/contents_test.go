package archive

import (
	"crypto/sha256"
	"fmt"
	"io"
	"testing"
)

// blob returns a file that is named by its digest, and that digest.
func blob(format string, args ...any) (file, string) {
	content := fmt.Sprintf(format, args...)
	hex := fmt.Sprintf("%x", sha256.Sum256([]byte(content)))
	return file{"blobs/sha256/" + hex, content}, "sha256:" + hex
}

func TestArchiveProvesOnlyWhatItsDigestsLeadTo(t *testing.T) {
	config, configID := blob(`{"architecture":"386"}`)
	other, otherID := blob(`{"architecture":"386","author":"another"}`)
	manifest, manifestID := blob(`{"config":{"digest":%q},"layers":[]}`, configID)
	index, indexID := blob(`{"manifests":[{"digest":%q}]}`, manifestID)
	mixed, mixedID := blob(`{"manifests":[{"digest":%q},{"digest":%q}]}`, manifestID, otherID)
	partial, partialID := blob(`{"manifests":[{"digest":"sha256:%064d"},{"digest":%q}]}`, 0, manifestID)
	twofold, twofoldID := blob(`{"config":{"digest":%q},"Config":{"digest":%q}}`, configID, otherID)
	seen := NewContents(manifestID)
	check(t, CopyWithoutNames(io.Discard, pack(t, config, other, manifest, index, mixed, partial, twofold,
		file{"index.json", `{"manifests":[]}`}, file{"manifest.json", `[{"Config":"` + other.Name + `"}]`}), seen))

	for _, tc := range []struct {
		name, loaded, original string
		want                   bool
	}{
		{"an index into the classic store", configID, indexID, true},
		{"a configuration into the containerd store", manifestID, configID, true},
		{"another configuration", otherID, indexID, false},
		{"an index that has another besides", mixedID, configID, false},
		{"an index that has another, which was not sent", partialID, configID, false},
		{"a manifest that engines read differently", twofoldID, configID, false},
		{"an ID that is not in the archive", "sha256:0", configID, false},
	} {
		if got := seen.Proves(tc.loaded, tc.original, true); got != tc.want {
			t.Errorf("%s: proven is %t, want %t", tc.name, got, tc.want)
		}
	}
	if got := seen.manifest.Get("0.Config").Str; got != config.Name {
		t.Errorf("manifest.json names %s, want the chosen platform's %s", got, config.Name)
	}
}
