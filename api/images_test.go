package api

import "testing"

func TestImageListHasWhatEachVersionPromises(t *testing.T) {
	const named, nameless = `{"RepoTags":["a:1"],"RepoDigests":[],"Size":7`, `{"RepoTags":[],"RepoDigests":[],"Size":7`
	for version, want := range map[string]string{
		"1.42": `[` + named + `,"VirtualSize":7},` +
			`{"RepoTags":["<none>:<none>"],"RepoDigests":["<none>@<none>"],"Size":7,"VirtualSize":7}]`,
		"1.43": `[` + named + `,"VirtualSize":7},` + nameless + `,"VirtualSize":7}]`,
		"1.44": `[` + named + `},` + nameless + `}]`,
	} {
		if got := imageList([]string{named + "}", nameless + "}"}, version); got != want {
			t.Errorf("at %s the list is\n%s, want\n%s", version, got, want)
		}
	}
}
