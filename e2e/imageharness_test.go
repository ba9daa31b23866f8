package e2e

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/lab"
)

// makeImage commits a busybox, on a host, that prints mark. The mark is a layer of its own.
func (d *client) makeImage(h *lab.Host, image, mark string) {
	d.t.Helper()
	container := d.name("maker")
	d.run("run", "--name", container, "--network=none", on(h), busybox, "sh", "-c", "echo "+mark+" >/mark")
	d.run("commit", "--change", `CMD ["cat", "/mark"]`, container, image)
	d.run("rm", container)
}

// markOn returns what an image prints on a host, with no pull to help.
func (d *client) markOn(h *lab.Host, image string) string {
	d.t.Helper()
	return d.run("run", "--rm", "--network=none", "--pull=never", on(h), image)
}

func (d *client) imageID(image string) string {
	d.t.Helper()
	return d.run("image", "inspect", "--format={{.Id}}", image)
}

// tagsOf lists the tags of a repository.
func (d *client) tagsOf(repository string) []string {
	d.t.Helper()
	return sorted(lines(d.run("images", "--format={{.Tag}}", repository)))
}

// awaitImage waits until the manager has heard of an image that was made behind its back.
func (d *client) awaitImage(image string) {
	d.t.Helper()
	await.Equal(d.t, "the status of inspecting "+image, 0, func() int { return d.try("image", "inspect", image).Status })
}

// savedTags returns the tags in an archive of docker save.
func (d *client) savedTags(archive string) (tags []string) {
	d.t.Helper()
	for files := tar.NewReader(strings.NewReader(archive)); ; {
		header, err := files.Next()
		if errors.Is(err, io.EOF) {
			return sorted(tags)
		}
		check(d.t, err)
		if header.Name == "manifest.json" {
			manifest, err := io.ReadAll(files)
			check(d.t, err)
			for _, tag := range gjson.GetBytes(manifest, "#.RepoTags|@flatten").Array() {
				if tag.Type == gjson.String {
					tags = append(tags, tag.Str)
				}
			}
		}
	}
}

// importFile makes an image of one file, and returns what docker import prints.
func (d *client) importFile(image string, content []byte, flags ...string) string {
	d.t.Helper()
	var archive bytes.Buffer
	files := tar.NewWriter(&archive)
	check(d.t, files.WriteHeader(&tar.Header{Name: "file", Mode: 0o644, Size: int64(len(content))}))
	_, err := files.Write(content)
	check(d.t, errors.Join(err, files.Close()))
	imported := d.pipe(&archive, append(append([]string{"import"}, flags...), "-", image)...)
	if imported.Status != 0 {
		d.t.Fatalf("docker import: %s", imported.Stderr)
	}
	return strings.TrimSpace(imported.Stdout)
}
