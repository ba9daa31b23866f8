package simengine

import (
	"cmp"
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/docker/docker/api/types/events"
	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/image"
)

func (s *imageStore) emit(action events.Action, id, name string) {
	s.events.emit(events.ImageEventType, action, id, attributes{"name": name})
}

func (s *imageStore) list(c *call) error {
	args, err := c.filters("reference", "dangling")
	if err != nil {
		return err
	}
	newestFirst := func(a, b *storedImage) int { return cmp.Or(b.Created.Compare(a.Created), cmp.Compare(a.id, b.id)) }
	list := []image.Summary{}
	for _, img := range slices.SortedFunc(maps.Values(s.byID), newestFirst) {
		if !matchesReference(args, img) || !matchesDangling(args, func() bool { return len(img.tags) == 0 }) {
			continue
		}
		entry := image.Summary{
			ID: img.id, RepoTags: orEmpty(img.tags), RepoDigests: orEmpty(img.digests),
			Created: img.Created.Unix(), Labels: img.Config.Labels,
			Size: s.opts.ImageSize, SharedSize: -1, Containers: -1,
		}
		if len(img.tags)+len(img.digests) == 0 && c.before("1.43") {
			entry.RepoTags, entry.RepoDigests = []string{"<none>:<none>"}, []string{"<none>@<none>"}
		}
		list = append(list, entry)
	}
	return c.reply(http.StatusOK, list)
}

func matchesReference(args filters.Args, img *storedImage) bool {
	for _, pattern := range args.Get("reference") {
		for _, tag := range img.tags {
			whole, _ := path.Match(pattern, tag)
			bare, _ := path.Match(pattern, repository(tag))
			if whole || bare {
				return true
			}
		}
	}
	return !args.Contains("reference")
}

func (s *imageStore) inspect(c *call) error {
	img, err := s.find(c.name)
	if err != nil {
		return err
	}
	answer := image.InspectResponse{
		ID: img.id, RepoTags: orEmpty(img.tags), RepoDigests: orEmpty(img.digests), Size: s.opts.ImageSize,
		Created: img.Created.Format(time.RFC3339Nano), Os: img.OS, Architecture: img.Architecture,
		RootFS: image.RootFS{Type: img.RootFS.Type, Layers: img.RootFS.DiffIDs},
	}
	return c.reply(http.StatusOK, overlay(answer, object{"Config": encode(img.Config)}))
}

func (s *imageStore) tag(c *call) error {
	tag, err := c.reference("repo")
	if err != nil {
		return err
	}
	img, err := s.find(c.name)
	if err != nil {
		return err
	}
	s.setTag(tag, img)
	s.emit(events.ActionTag, img.id, tag)
	return c.replyEmpty(http.StatusCreated)
}

func (s *imageStore) delete(c *call) error {
	img, err := s.find(c.name)
	if err != nil {
		return err
	}
	hexID := shortID(strings.TrimPrefix(img.id, digestPrefix))
	users := s.index.where(func(ctr *storedContainer) bool { return ctr.image == img })
	tags := slices.Clone(img.tags)
	named := hexID
	if tag, _ := canonical(c.name); s.byTag[tag] == img {
		tags, named = []string{tag}, tag
	}
	last := len(tags) == len(img.tags)
	switch {
	case c.flag("force"):
	case len(tags) > 1:
		return refuse(http.StatusConflict,
			"conflict: unable to delete %s (must be forced) - image is referenced in multiple repositories", hexID)
	case last && len(users) > 0:
		return refuse(http.StatusConflict, c.dialect.imageInUse, c.name, named, shortID(users[0]), hexID)
	}

	report := []image.DeleteResponse{}
	for _, tag := range tags {
		s.untag(tag)
		s.emit(events.ActionUnTag, img.id, img.id)
		report = append(report, image.DeleteResponse{Untagged: tag})
	}
	if last && len(users) == 0 {
		delete(s.byID, img.id)
		s.emit(events.ActionDelete, img.id, img.id)
		report = append(report, image.DeleteResponse{Deleted: img.id})
	}
	return c.reply(http.StatusOK, report)
}
