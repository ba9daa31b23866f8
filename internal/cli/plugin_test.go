package cli

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

func TestDockersFlagsBecomeVariables(t *testing.T) {
	for _, test := range []struct {
		line, args string
		variables  map[string]string
	}{
		{"shoal status -H x", "status -H x", nil},
		{
			"-D -l warn --config /c --tlsverify shoal status", "status",
			map[string]string{"DOCKER_CONFIG": "/c", "DOCKER_TLS_VERIFY": "1"},
		},
		{
			"--context shoal shoal context revoke shoal", "context revoke shoal",
			map[string]string{"DOCKER_CONTEXT": "shoal", "DOCKER_HOST": "", "SHOAL_HOST": ""},
		},
		{"help shoal", "help", nil},
		{"__complete shoal sta", "__complete sta", nil},
	} {
		args, variables, err := fromDocker(strings.Fields(test.line))
		check(t, err)
		if got := strings.Join(args, " "); got != test.args || !cmp.Equal(variables, test.variables, cmpopts.EquateEmpty()) {
			t.Errorf("%s: got %q with %v", test.line, got, variables)
		}
	}
	_, _, err := fromDocker([]string{"--tlscert", "c.pem", "shoal", "status"})
	if err == nil || !strings.Contains(err.Error(), "DOCKER_CERT_PATH") {
		t.Errorf("--tlscert gives %v", err)
	}
}
