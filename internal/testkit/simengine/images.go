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

func (e *Engine) emitImage(action events.Action, id, name string) {
	e.emit(events.ImageEventType, action, id, attributes{"name": name})
}

func (e *Engine) listImages(c *call) error {
	args, err := c.filters("reference", "dangling")
	if err != nil {
		return err
	}
	newestFirst := func(a, b *storedImage) int { return cmp.Or(b.Created.Compare(a.Created), cmp.Compare(a.id, b.id)) }
	list := []image.Summary{}
	for _, img := range slices.SortedFunc(maps.Values(e.images), newestFirst) {
		if !matchesReference(args, img) || !matchesDangling(args, func() bool { return len(img.tags) == 0 }) {
			continue
		}
		entry := image.Summary{
			ID: img.id, RepoTags: orEmpty(img.tags), RepoDigests: orEmpty(img.digests),
			Created: img.Created.Unix(), Labels: img.Config.Labels, Size: e.opts.ImageSize, SharedSize: -1, Containers: -1,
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

func (e *Engine) inspectImage(c *call) error {
	img, err := e.findImage(c.name)
	if err != nil {
		return err
	}
	answer := image.InspectResponse{
		ID: img.id, RepoTags: orEmpty(img.tags), RepoDigests: orEmpty(img.digests),
		Created: img.Created.Format(time.RFC3339Nano), Os: img.OS, Architecture: img.Architecture, Size: e.opts.ImageSize,
		RootFS: image.RootFS{Type: img.RootFS.Type, Layers: img.RootFS.DiffIDs},
	}
	return c.reply(http.StatusOK, overlay(answer, object{"Config": encode(img.Config)}))
}

func (e *Engine) tagImage(c *call) error {
	tag, err := canonical(strings.TrimSuffix(c.query.Get("repo")+":"+c.query.Get("tag"), ":"))
	if err != nil {
		return err
	}
	img, err := e.findImage(c.name)
	if err != nil {
		return err
	}
	e.setTag(tag, img)
	e.emitImage(events.ActionTag, img.id, tag)
	return c.replyEmpty(http.StatusCreated)
}

func (e *Engine) deleteImage(c *call) error {
	img, err := e.findImage(c.name)
	if err != nil {
		return err
	}
	hexID := shortID(strings.TrimPrefix(img.id, digestPrefix))
	users := e.containersWhere(func(b *box) bool { return b.image == img })
	tags := slices.Clone(img.tags)
	if tag, _ := canonical(c.name); e.tags[tag] == img {
		tags = []string{tag}
	}
	last := len(tags) == len(img.tags)
	switch {
	case c.flag("force"):
	case len(tags) > 1:
		return refuse(http.StatusConflict,
			"conflict: unable to delete %s (must be forced) - image is referenced in multiple repositories", hexID)
	case last && len(users) > 0:
		return refuse(http.StatusConflict, "conflict: unable to remove repository reference %q (must force) - "+
			"container %s is using its referenced image %s", c.name, shortID(users[0]), hexID)
	}

	report := []image.DeleteResponse{}
	for _, tag := range tags {
		e.untag(tag)
		e.emitImage(events.ActionUnTag, img.id, img.id)
		report = append(report, image.DeleteResponse{Untagged: tag})
	}
	if last && len(users) == 0 {
		delete(e.images, img.id)
		e.emitImage(events.ActionDelete, img.id, img.id)
		report = append(report, image.DeleteResponse{Deleted: img.id})
	}
	return c.reply(http.StatusOK, report)
}
