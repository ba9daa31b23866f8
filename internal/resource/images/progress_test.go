package images

import (
	"slices"
	"strings"
	"testing"

	"github.com/shoal-cluster/shoal/internal/engine"
)

func TestStreamCannotTellOfTagsWithoutEnd(t *testing.T) {
	e := engine.NewPool(engine.Policy{}).New("id", "n1", "", nil)
	told := toldTags(slices.Repeat([]string{"a:1"}, maxToldTags-1))
	check(t, told.add(e, "a:"+strings.Repeat("1", 1000))) // no tag, and not kept
	check(t, told.add(e, "a:2"))
	if err := told.add(e, "a:3"); err == nil {
		t.Errorf("%d tags are kept", len(told))
	}
}
