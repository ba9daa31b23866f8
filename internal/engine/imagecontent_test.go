package engine

import (
	"net/http"
	"strings"
	"testing"
)

func TestFingerprintGoesByContentAndNotByHowAnEngineReportsIt(t *testing.T) {
	const plain = `{"Id":"sha256:1","Os":"linux","Architecture":"amd64","Created":"2024-05-01T12:00:00Z",` +
		`"Config":{"Cmd":["sh"]},"RootFS":{"Layers":["sha256:a","sha256:b"]}}`
	const nullFields = `"Env":null,"Entrypoint":null,"Labels":null,"Volumes":null,"OnBuild":null,"Healthcheck":null,`
	const emptyFields = `"Env":[],"Entrypoint":[],"Labels":{},"ExposedPorts":{},"User":"","WorkingDir":"",`
	for _, tc := range []struct {
		name, old, new string
		same           bool
	}{
		{"another store's ID", `"Id":"sha256:1"`, `"Id":"sha256:2","Size":7,"RepoTags":["app:v1"]`, true},
		{"null fields", `"Cmd"`, nullFields + `"Cmd"`, true},
		{"empty fields", `"Cmd"`, emptyFields + `"Cmd"`, true},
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
			fingerprint := func(details string) string {
				contents, _, err := connect(t, answering(http.StatusOK, details)).InspectPlatforms(t.Context(), "busybox")
				check(t, err)
				return contents[0].Fingerprint
			}
			varied := strings.Replace(plain, tc.old, tc.new, 1)
			if varied == plain {
				t.Fatalf("%s is not in the details", tc.old)
			}
			equal(t, "equal fingerprints", fingerprint(varied) == fingerprint(plain), tc.same)
		})
	}
}
