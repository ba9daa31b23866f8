package gpu_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/shoal-cluster/shoal/internal/agent/gpu"
)

func TestParseAndFormat(t *testing.T) {
	for text, want := range map[string][]gpu.Device{
		"":                      nil,
		"none":                  nil,
		"0":                     nil,
		" 2 ":                   {{Index: "0"}, {Index: "1"}},
		"device=2":              {{Index: "2"}},
		"0, 2":                  {{Index: "0"}, {Index: "2"}},
		"device=0:1":            {{Index: "0:1"}},
		"GPU-a,MIG-GPU-b/1/0":   {{UUID: "GPU-a"}, {UUID: "MIG-GPU-b/1/0"}},
		"device=1=GPU-a,GPU-b":  {{Index: "1", UUID: "GPU-a"}, {UUID: "GPU-b"}},
		"GPU-a = 1, GPU-b = 0 ": {{Index: "1", UUID: "GPU-a"}, {Index: "0", UUID: "GPU-b"}},
	} {
		for _, form := range []string{text, gpu.Format(want)} {
			if got, err := gpu.Parse(form); err != nil || !slices.Equal(got, want) {
				t.Errorf("Parse(%q) = %v, %v; want %v", form, got, err, want)
			}
		}
	}
}

func TestParseRefuses(t *testing.T) {
	for text, want := range map[string]string{
		"-1":                      "0 to 256",
		"257":                     "0 to 256",
		"99999999999999999999":    "0 to 256",
		strings.Repeat("0,", 256): "at most 256",
		"all":                     "is no GPU",
		"device=":                 "is no GPU",
		"0,":                      "is no GPU",
		"0=1":                     "is no GPU",
		"GPU-a b":                 "is no GPU",
		"0,0":                     "named twice",
		"0=GPU-a,1=GPU-a":         "named twice",
	} {
		if got, err := gpu.Parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Parse(%q) = %v, %v; want an error with %q", text, got, err, want)
		}
	}
}

func TestFind(t *testing.T) {
	two := []gpu.Device{{Index: "0", UUID: "GPU-a"}, {Index: "1", UUID: "GPU-b"}}
	for _, tc := range []struct {
		name, script string
		want         []gpu.Device
		complaint    string
	}{
		{name: "absent"},
		{name: "no cards", script: "true"},
		{name: "two cards", script: `printf '0, GPU-a, [N/A]\n1, GPU-b, Disabled\n'`, want: two},
		{name: "a driver from before MIG", want: two, script: `case "$*" in
			"--query-gpu=index,uuid --format=csv,noheader") printf '0, GPU-a\n1, GPU-b\n';;
			*) echo 'Field "mig.mode.current" is not a valid field to query.'; exit 2;;
			esac`},
		{name: "cards in MIG mode, with instances and without", script: `case "$1" in
			-L) printf '%s\n' 'GPU 0: NVIDIA A100 (UUID: GPU-a)' 'GPU 1: NVIDIA A100 (UUID: GPU-b)' \
				'  MIG 3g.20gb     Device  0: (UUID: MIG-x)' '  MIG 1g.5gb      Device  1: (UUID: MIG-y)' \
				'GPU 2: NVIDIA A100 (UUID: GPU-c)';;
			*) printf '0, GPU-a, Disabled\n1, GPU-b, Enabled\n2, GPU-c, Enabled\n';;
			esac`, want: []gpu.Device{two[0], {Index: "1:0", UUID: "MIG-x"}, {Index: "1:1", UUID: "MIG-y"}}},
		{name: "CRLF", script: `printf '0, GPU-a\r\n1, GPU-b\r\n\r\n'`, want: two},
		{
			name: "no driver", script: `printf '\nNVIDIA-SMI has failed\nMore\n'; exit 9`,
			complaint: `exit status 9: "NVIDIA-SMI has failed"`,
		},
		{name: "no library", script: `echo 'cannot load libnvidia-ml' >&2; exit 127`, complaint: "cannot load libnvidia-ml"},
		{name: "a lost card", script: `printf '0, GPU-a\n1, [Unknown Error]\n'`, complaint: "Unknown Error"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			dir := t.TempDir()
			t.Setenv("PATH", dir)
			if tc.script != "" {
				if err := os.WriteFile(filepath.Join(dir, "nvidia-smi"), []byte("#!/bin/sh\n"+tc.script), 0o700); err != nil {
					t.Fatal(err)
				}
			}
			got, err := gpu.Find(t.Context())
			if !slices.Equal(got, tc.want) || (err == nil) != (tc.complaint == "") ||
				err != nil && !strings.Contains(err.Error(), tc.complaint) {
				t.Errorf("got %v, %v; want %v, %q", got, err, tc.want, tc.complaint)
			}
		})
	}
}
