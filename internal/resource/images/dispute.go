package images

import (
	"maps"
	"slices"
	"strings"

	"github.com/docker/docker/pkg/stringid"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/view/roster"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
)

// dispute returns the refusal for a tag that no manager has recorded, and under which nodes have
// different images for one platform. To pick one would let a node replace the others' image.
func (c *Choice) dispute() error {
	if !c.disputed {
		return nil
	}
	s, tag := c.service, c.name.text
	// A node that is writing the tag is only ahead of the record, which may have come by now.
	holders := slices.DeleteFunc(s.catalog.holdersOf(tag), func(held *engine.Image) bool {
		return s.beingWritten(held.Engine, tag) || !s.counts(held, tag)
	})
	firstOf, nodes, differ := map[engine.Platform]*engine.Image{}, map[string][]*engine.Engine{}, false
	for _, held := range holders {
		if firstOf[held.Platform] == nil {
			firstOf[held.Platform] = held
		}
		differ = differ || !s.catalog.is(held, identityOf(firstOf[held.Platform]))
		nodes[held.ID] = append(nodes[held.ID], held.Engine)
	}
	if record, _ := s.record(tag); !differ || len(record.Images) > 0 {
		return nil
	}
	var meanings []string
	for _, id := range slices.Sorted(maps.Keys(nodes)) {
		meanings = append(meanings, stringid.TruncateID(id)+" on "+roster.Names(nodes[id]))
	}
	return fault.Conflict("%s means different images on different nodes (%s): choose one with `docker tag ID %[1]s`, or pull or build it again",
		tag, strings.Join(meanings, "; "))
}
