package api

import (
	"github.com/docker/docker/api/types/versions"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// imageList encodes list entries with what an engine still gives the clients of an old
// version. Docker 20.10 would show no image without a name, and no sizes in `system df -v`.
func imageList(summaries []string, version string) string {
	if !versions.LessThan(version, "1.44") {
		return rawjson.Array(summaries)
	}
	older := make([]string, len(summaries))
	for i, summary := range summaries {
		entry := rawjson.From(gjson.Parse(summary))
		entry.Set("VirtualSize", rawjson.Encode(entry.Get("Size").Int()))
		if nameless := entry.Get("RepoTags").Raw == "[]" && entry.Get("RepoDigests").Raw == "[]"; nameless && versions.LessThan(version, "1.43") {
			entry.Set("RepoTags", `["<none>:<none>"]`)
			entry.Set("RepoDigests", `["<none>@<none>"]`)
		}
		older[i] = entry.String()
	}
	return rawjson.Array(older)
}
