package simengine_test

import (
	"os"
	"testing"

	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
)

func TestCopyingLeavesTheHostAlone(t *testing.T) {
	_, s := serve(t, simengine.Options{})
	host := t.TempDir()
	s.create("box", `"HostConfig":{"Binds":["`+host+`:/bound"]}`)
	s.call("PUT /containers/box/archive?path=/", s.archive("bound/a=")).refuses(501, "leaves its host's files alone")
	s.call("PUT /containers/box/archive?path=/", s.archive("out>"+host, "out/a=")).is(500)
	s.call("PUT /containers/box/archive?path=/", s.archive("../../../.."+host+"/a=")).is(200)
	if found, err := os.ReadDir(host); len(found) > 0 || err != nil {
		t.Errorf("the host's folder has %v, %v", found, err)
	}
}
