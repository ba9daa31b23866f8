package images

import (
	"slices"
	"strings"
	"testing"

	"github.com/shoal-cluster/shoal/internal/view"
)

func TestStreamCannotReportTagsWithoutEnd(t *testing.T) {
	e := view.NewPool(view.Policy{}).New("id", "n1", "", nil)
	reported := reportedTags(slices.Repeat([]string{"a:1"}, maxReportedTags-1))
	check(t, reported.add(e, "a:"+strings.Repeat("1", 1000))) // no tag, and not kept
	check(t, reported.add(e, "a:2"))
	if err := reported.add(e, "a:3"); err == nil {
		t.Errorf("%d tags are kept", len(reported))
	}
}
