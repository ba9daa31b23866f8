package simengine

import (
	"net/http"
	"slices"
	"strings"

	"github.com/docker/docker/api/types/events"
	"github.com/docker/docker/api/types/registry"
	"github.com/docker/docker/pkg/jsonmessage"
)

func (e *Engine) createImage(c *call) error {
	if c.query.Has("fromSrc") {
		return atomically((*Engine).importImage)(e, c)
	}
	return streaming((*Engine).pull)(e, c)
}

func (e *Engine) importImage(c *call) error {
	tag, err := canonical(strings.TrimSuffix(c.query.Get("repo")+":"+c.query.Get("tag"), ":"))
	if err != nil {
		return err
	}
	config := imageConfig{Created: e.tick(), OS: e.opts.OS, Architecture: e.opts.Arch}
	config.RootFS.Type, config.RootFS.DiffIDs = "layers", []string{digestOf(c.body)}
	img := e.storeImage(config)
	e.setTag(tag, img)
	e.emitImage(events.ActionImport, img.id, img.id)
	return c.reply(http.StatusOK, jsonmessage.JSONMessage{Status: img.id})
}

func (e *Engine) pull(c *call) error {
	ref, err := canonical(strings.TrimSuffix(c.query.Get("fromImage")+":"+c.query.Get("tag"), ":"))
	if err != nil {
		return err
	}
	// Like an engine, take malformed credentials for none.
	auth, _ := registry.DecodeAuthConfig(c.r.Header.Get(registry.AuthHeader))
	tag, source, err := e.opts.Registry.resolve(ref, auth)
	if err != nil {
		return err
	}
	config := e.release(tag, source.revision)
	if os, rest, ok := strings.Cut(c.query.Get("platform"), "/"); ok {
		config.OS = os
		config.Architecture, _, _ = strings.Cut(rest, "/")
	}
	repo := repository(tag)

	c.beginStream(jsonType)
	c.send(jsonmessage.JSONMessage{Status: "Pulling from " + repo, ID: ref[len(repo)+1:]})
	var present bool
	e.locked(func() { present = e.images[digestOf(encode(config))] != nil })
	result := "Image is up to date for "
	if !present {
		if !e.download(c, config, source) {
			return nil
		}
		result = "Downloaded newer image for "
	}

	digest := indexDigest(tag, source.revision)
	e.locked(func() {
		img := e.storeImage(config)
		if ref == tag {
			e.setTag(tag, img)
		}
		if pinned := repo + "@" + digest; !slices.Contains(img.digests, pinned) {
			img.digests = append(img.digests, pinned)
		}
		e.emitImage(events.ActionPull, ref, repo)
	})
	c.send(jsonmessage.JSONMessage{Status: "Digest: " + digest})
	c.send(jsonmessage.JSONMessage{Status: "Status: " + result + ref})
	return nil
}

// download reports whether the client stayed to the end.
func (e *Engine) download(c *call, config imageConfig, source published) bool {
	e.opts.Registry.countDownload()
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
	report("Downloading", jsonmessage.JSONProgress{Current: e.opts.ImageSize, Total: e.opts.ImageSize})
	report("Pull complete", jsonmessage.JSONProgress{})
	return true
}
