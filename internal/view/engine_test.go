package view_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
)

func TestBuiltInLabelsWinOverTheAgentsAndThoseOverTheEngines(t *testing.T) {
	simulate(t, simengine.Options{}, func(t *testing.T, r *rig) {
		const labels = `"Labels":["zone=engine","disk=a=b","disk=second","bare","node=x"]`
		r.wire.rewrite(`/info$`, strings.NewReplacer(`"Labels":[]`, labels).Replace)
		r.owner.admit(map[string]string{"zone": "agent", "ostype": "agent"}, nil)
		r.connect()
		expect(t, "labels", r.Status().Labels, map[string]string{
			"zone": "agent", "disk": "a=b", "bare": "",
			"ostype": "linux", "storagedriver": "overlay2", "kernelversion": "6.1.0-simulated", "operatingsystem": "Simulated",
		})
	})
}

func TestNodeRunsItsOwnPlatformThenItsRelativeThenThoseItEmulates(t *testing.T) {
	for want, options := range map[string]simengine.Options{
		"[linux/amd64 linux/386]": {Arch: "amd64"},
		"[linux/arm64 linux/arm linux/amd64 linux/riscv64]": {
			Arch: "arm64", Labels: map[string]string{"shoal.platforms": "linux/x86_64, not a platform, linux/riscv64"},
		},
	} {
		simulate(t, options, func(t *testing.T, r *rig) {
			r.connect()
			expect(t, "platforms", fmt.Sprint(r.Status().Platforms), want)
		})
	}
}
