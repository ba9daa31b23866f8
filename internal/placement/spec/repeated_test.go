package spec_test

import (
	"testing"

	"github.com/shoal-cluster/shoal/internal/placement/spec"
)

// An engine merges objects that are given twice, as Parse does.
func TestRepeatedHostConfigReachesTheEngineAsItWasRead(t *testing.T) {
	c := parse(t, `"Labels":{"shoal.cpus":"2"},"HostConfig":{"Memory":1000},"hostconfig":{"CpuShares":2}`)
	received, err := spec.Parse([]byte(c.Body(4)), spec.Rules{})
	if err != nil {
		t.Fatal(err)
	}
	expect(t, "the memory limit that the engine gets", received.Host.Memory, c.Host.Memory)
}
