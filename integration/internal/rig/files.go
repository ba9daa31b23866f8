package rig

import (
	"archive/tar"
	"errors"
	"io"
	"net/http"
	"net/url"
	"path"
	"strings"
)

// WriteFile is docker cp of one file into a container. It makes the folders that are missing.
func (c *Client) WriteFile(ref, name, content string) {
	c.t.Helper()
	var archive strings.Builder
	w := tar.NewWriter(&archive)
	Check(c.t, w.WriteHeader(&tar.Header{Name: path.Join("/", name)[1:], Mode: 0o644, Size: int64(len(content))}))
	_, err := io.WriteString(w, content)
	Check(c.t, errors.Join(err, w.Close()))
	c.Call("PUT /containers/%s/archive?path=/ %s", ref, archive.String()).Is(http.StatusOK)
}

// ReadFile is docker cp of one file out of a container.
func (c *Client) ReadFile(ref, name string) string {
	c.t.Helper()
	answer := c.Call("GET /containers/%s/archive?path=%s", ref, url.QueryEscape(name)).Is(http.StatusOK)
	archive := tar.NewReader(strings.NewReader(answer.Body))
	_, err := archive.Next()
	Check(c.t, err)
	content, err := io.ReadAll(archive)
	Check(c.t, err)
	return string(content)
}

// WriteVolumeFile is WriteFile in a volume, through a container that it removes again.
func (c *Client) WriteVolumeFile(volume, name, content string) {
	c.t.Helper()
	id := c.Create("-v %s:/volume", volume)
	c.WriteFile(id, path.Join("/volume", name), content)
	c.Remove(id)
}

// ReadVolumeFile is ReadFile in a volume, through a container that it removes again.
func (c *Client) ReadVolumeFile(volume, name string) string {
	c.t.Helper()
	id := c.Create("-v %s:/volume:ro", volume)
	content := c.ReadFile(id, path.Join("/volume", name))
	c.Remove(id)
	return content
}
