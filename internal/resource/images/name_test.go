package images

import "testing"

func TestRepository(t *testing.T) {
	for ref, want := range map[string]string{
		"":                           "",
		"nginx":                      "nginx",
		"nginx:1.27":                 "nginx",
		"nginx@sha256:abc":           "nginx",
		"nginx:1.27@sha256:abc":      "nginx",
		"registry:5000/team/app":     "registry:5000/team/app",
		"registry:5000/team/app:2":   "registry:5000/team/app",
		"[::1]:5000/app@sha256:abc":  "[::1]:5000/app",
		"sha256:0123456789abcdef012": "sha256:0123456789abcdef012", // an ID, or all images without a name would be one
	} {
		if got := Repository(ref); got != want {
			t.Errorf("Repository(%q) = %q, want %q", ref, got, want)
		}
	}
}
