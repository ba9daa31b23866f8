package member

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sirupsen/logrus/hooks/test"

	"github.com/shoal-cluster/shoal/internal/agent"
	"github.com/shoal-cluster/shoal/internal/wire/label"
)

func TestOfferedGPUs(t *testing.T) {
	const working, broken = "echo '0, GPU-a'", "echo 'no driver'; exit 9"
	stated := map[string]string{label.GPUs: "1"}
	for _, tc := range []struct {
		name, nvidiaSMI string
		engine, gpus    string
		labels          map[string]string
		want, complaint string
		warnings        int
	}{
		{name: "found", nvidiaSMI: working, want: "device=0=GPU-a"},
		{name: "none found", nvidiaSMI: "true"},
		{name: "a broken driver", nvidiaSMI: broken, warnings: 1},
		{name: "an engine elsewhere", nvidiaSMI: working, engine: "tcp://engine.invalid:2375"},
		{name: "stated", nvidiaSMI: broken, gpus: "2", want: "device=0,1"},
		{name: "withheld", nvidiaSMI: working, gpus: "none", want: "none"},
		{name: "stated in a label", nvidiaSMI: working, labels: stated, want: "device=0"},
		{name: "the flag before the label", gpus: "device=3", labels: stated, want: "device=3"},
		{name: "malformed", gpus: "many", complaint: `--gpus: "many" is no GPU`},
		{name: "a malformed label", labels: map[string]string{label.GPUs: "many"}, complaint: `--label shoal.gpus: "many"`},
	} {
		t.Run(tc.name, func(t *testing.T) {
			dir := t.TempDir()
			t.Setenv("PATH", dir)
			check(t, os.WriteFile(filepath.Join(dir, "nvidia-smi"), []byte("#!/bin/sh\n"+tc.nvidiaSMI), 0o700))
			log, logged := test.NewNullLogger()

			engine, err := agent.ParseEngine(cmp.Or(tc.engine, "unix://"+dir+"/absent.sock"))
			check(t, err)
			offered, err := NewOffer(t.Context(), engine, tc.labels, tc.gpus, log)
			if tc.complaint != "" {
				if err == nil || !strings.Contains(err.Error(), tc.complaint) {
					t.Errorf("got %v, want an error with %q", err, tc.complaint)
				}
				return
			}
			check(t, err)
			if got := offered.labels[label.GPUs]; got != tc.want || len(logged.Entries) != tc.warnings {
				t.Errorf("offered %q with %d warnings, want %q with %d", got, len(logged.Entries), tc.want, tc.warnings)
			}
		})
	}
}
