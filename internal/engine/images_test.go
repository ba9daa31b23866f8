package engine_test

import (
	"strings"
	"testing"

	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
)

const imageInspect simengine.Route = "GET /images/{name}/json"

func TestFingerprintGoesByContentAndNotByHowAnEngineReportsIt(t *testing.T) {
	const plain = `{"Id":"sha256:1","Os":"linux","Architecture":"amd64","Created":"2024-05-01T12:00:00Z",` +
		`"Config":{"Cmd":["sh"]},"RootFS":{"Layers":["sha256:a","sha256:b"]}}`
	for _, tc := range []struct {
		name, old, new string
		same           bool
	}{
		{"another store's ID", `"Id":"sha256:1"`, `"Id":"sha256:2","Size":7,"RepoTags":["app:v1"]`, true},
		{"null fields", `"Cmd"`, `"Env":null,"Entrypoint":null,"Labels":null,"Volumes":null,"OnBuild":null,"Healthcheck":null,"Cmd"`, true},
		{"empty fields", `"Cmd"`, `"Env":[],"Entrypoint":[],"Labels":{},"ExposedPorts":{},"User":"","WorkingDir":"","Cmd"`, true},
		{"fields that only containers use", `"Cmd"`, `"Hostname":"builder","Tty":false,"Image":"sha256:0","Cmd"`, true},
		{"another time zone", `12:00:00Z`, `14:00:00.000+02:00`, true},
		{"another name for the architecture", `amd64`, `x86_64`, true},

		{"another command", `["sh"]`, `["bash"]`, false},
		{"a label", `"Cmd"`, `"Labels":{"a":""},"Cmd"`, false},
		{"a health check", `"Cmd"`, `"Healthcheck":{"Test":["NONE"]},"Cmd"`, false},
		{"layers in another order", `"sha256:a","sha256:b"`, `"sha256:b","sha256:a"`, false},
		{"another architecture", `amd64`, `arm64`, false},
		{"another time", `12:00:00Z`, `12:00:01Z`, false},
	} {
		t.Run(tc.name, func(t *testing.T) {
			watch(t, func(t *testing.T, r *rig) {
				fingerprint := func(details string) string {
					r.wire.rewrite(`/images/.+/json$`, func(string) string { return details })
					content, err := r.InspectImage(t.Context(), "busybox")
					must(t, err)
					return content.Fingerprint
				}
				varied := strings.Replace(plain, tc.old, tc.new, 1)
				if varied == plain {
					t.Fatalf("%s is not in the details", tc.old)
				}
				expect(t, "equal fingerprints", fingerprint(varied) == fingerprint(plain), tc.same)
			})
		})
	}
}

func TestNewTagIsMirroredWithoutInspectingTheImageAgain(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		was, inspects := r.Images()[0], r.sim.Requests(imageInspect)
		r.directly("POST", "/images/busybox/tag?repo=web&tag=v1", "")
		settle()
		expect(t, "tags", r.Images()[0].Tags, []string{"busybox:latest", "web:v1"})
		expect(t, "the earlier reading's tags", was.Tags, []string{"busybox:latest"})
		expect(t, "inspects", r.sim.Requests(imageInspect)-inspects, 0)
	})
}

func TestImageNamesAreShortAndNeverNone(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		id := r.Images()[0].ID
		r.wire.rewrite(`/images/json$`, func(string) string {
			return `[{"Id":"` + id + `","RepoTags":["<none>:<none>","docker.io/library/web:v1"],"RepoDigests":["<none>@<none>"]}]`
		})
		must(t, r.RefreshImages(t.Context()))
		expect(t, "names", r.Images()[0].Names(), []string{"web:v1", id})
	})
}

func TestImageThatVanishesBeforeItsInspectIsLeftOut(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		r.wire.rewrite(`/images/json$`, func(list string) string { return `[{"Id":"sha256:0000000000000000"},` + list[1:] })
		must(t, r.RefreshImages(t.Context()))
		expect(t, "images", len(r.Images()), 1)
	})
}
