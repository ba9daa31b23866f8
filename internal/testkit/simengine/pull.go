package simengine

import (
	"net/http"
	"slices"
	"strings"

	"github.com/docker/docker/api/types/events"
	"github.com/docker/docker/api/types/registry"
	"github.com/docker/docker/pkg/jsonmessage"
)

func (s *imageStore) importArchive(c *call) error {
	tag, err := c.reference("repo")
	if err != nil {
		return err
	}
	config := imageConfig{Created: s.clock.tick(), OS: s.opts.OS, Architecture: s.opts.Arch}
	config.RootFS.Type, config.RootFS.DiffIDs = "layers", []string{digestOf(c.body)}
	img := s.add(config)
	s.setTag(tag, img)
	s.emit(events.ActionImport, img.id, img.id)
	return c.reply(http.StatusOK, jsonmessage.JSONMessage{Status: img.id})
}

func (s *imageStore) pull(c *call) error {
	ref, err := c.reference("fromImage")
	if err != nil {
		return err
	}
	// Like an engine, take malformed credentials for none.
	auth, _ := registry.DecodeAuthConfig(c.r.Header.Get(registry.AuthHeader))
	tag, source, err := s.opts.Registry.resolve(ref, auth)
	if err != nil {
		return err
	}
	config := s.build(tag, source.revision)
	if os, rest, ok := strings.Cut(c.query.Get("platform"), "/"); ok {
		config.OS = os
		config.Architecture, _, _ = strings.Cut(rest, "/")
	}
	repo := repository(tag)

	c.beginStream(jsonType)
	c.send(jsonmessage.JSONMessage{Status: "Pulling from " + repo, ID: ref[len(repo)+1:]})
	var present bool
	s.mu.do(func() { present = s.byID[digestOf(encode(config))] != nil })
	result := "Image is up to date for "
	if !present {
		if !s.download(c, config, source) {
			return nil
		}
		result = "Downloaded newer image for "
	}

	digest := indexDigest(tag, source.revision)
	s.mu.do(func() {
		img := s.add(config)
		if ref == tag {
			s.setTag(tag, img)
		}
		if pinned := repo + "@" + digest; !slices.Contains(img.digests, pinned) {
			img.digests = append(img.digests, pinned)
		}
		s.emit(events.ActionPull, ref, repo)
	})
	c.send(jsonmessage.JSONMessage{Status: "Digest: " + digest})
	c.send(jsonmessage.JSONMessage{Status: "Status: " + result + ref})
	return nil
}

// download sends the progress of fetching an image, and reports whether the client stayed to the end.
func (s *imageStore) download(c *call, config imageConfig, source published) bool {
	s.opts.Registry.countDownload()
	layer := shortID(strings.TrimPrefix(config.RootFS.DiffIDs[0], digestPrefix))
	report := func(status string, progress jsonmessage.JSONProgress) {
		c.send(jsonmessage.JSONMessage{ID: layer, Status: status, Progress: &progress})
	}
	report("Pulling fs layer", jsonmessage.JSONProgress{})
	if source.stalled != nil {
		select {
		case <-source.stalled:
		case <-c.ctx.Done():
			return false
		}
	}
	report("Downloading", jsonmessage.JSONProgress{Current: s.opts.ImageSize, Total: s.opts.ImageSize})
	report("Pull complete", jsonmessage.JSONProgress{})
	return true
}
