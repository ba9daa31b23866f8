package chaos

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/volume"

	"github.com/shoal-cluster/shoal/internal/wire/label"
)

// A container has its notes in one folder, and each of its volumes in a folder of that volume's name in another.
const (
	notesDir   = "notes"
	volumesDir = "volumes"
	// maxNoteLines makes a note up to about 100 KB long.
	maxNoteLines = 5000
)

func digestOf(content []byte) string { return fmt.Sprintf("%x", sha256.Sum256(content)) }

// copyNote copies a new file into a container and its volumes.
func (u user) copyNote(ctx context.Context, c container.Summary) {
	name := fmt.Sprintf("%016x", u.random.Uint64())
	content := bytes.Repeat([]byte(name+"\n"), 1+u.random.IntN(maxNoteLines))
	note := Note{File: name, Digest: digestOf(content), Lasts: c.Labels[label.Reschedule] == ""}
	folders := []string{notesDir}
	for _, mount := range c.Mounts {
		note.Volumes, folders = append(note.Volumes, mount.Name), append(folders, path.Join(volumesDir, mount.Name))
	}
	op := Op{Verb: Copy, Name: asListed(c).Name, SwarmID: asListed(c).SwarmID, Note: note}
	u.call(ctx, op, func(ctx context.Context, m *manager) (string, error) {
		var archive bytes.Buffer
		files := tar.NewWriter(&archive)
		for _, folder := range folders { // An error would stay with the writer, for Close to return.
			_ = files.WriteHeader(&tar.Header{Name: path.Join(folder, name), Mode: 0o644, Size: int64(len(content))})
			_, _ = files.Write(content)
		}
		if err := files.Close(); err != nil {
			return "", err
		}
		return "", m.api.CopyToContainer(ctx, c.ID, "/", &archive, container.CopyToContainerOptions{})
	})
}

func (n *node) notesIn(ctx context.Context, containerID string) (Files, error) {
	archive, _, err := n.api.CopyFromContainer(ctx, containerID, "/"+notesDir)
	if errdefs.IsNotFound(err) {
		return Files{}, nil
	} else if err != nil {
		return nil, err
	}
	defer archive.Close()
	for entries, files := tar.NewReader(archive), (Files{}); ; {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return files, nil
		} else if err != nil {
			return nil, err
		}
		content, err := io.ReadAll(entries)
		if err != nil {
			return nil, err
		}
		files[path.Base(header.Name)] = digestOf(content)
	}
}

// volumes reads the folders themselves, which the lab's machines share with this one.
func (n *node) volumes(ctx context.Context) (found []Volume, err error) {
	listed, err := n.api.VolumeList(ctx, volume.ListOptions{})
	if err != nil {
		return nil, err
	}
	for _, v := range listed.Volumes {
		entries, err := os.ReadDir(v.Mountpoint)
		if err != nil {
			return nil, err
		}
		files := Files{}
		for _, entry := range entries {
			content, err := os.ReadFile(filepath.Join(v.Mountpoint, entry.Name()))
			if err != nil {
				return nil, err
			}
			files[entry.Name()] = digestOf(content)
		}
		found = append(found, Volume{n.Name, v.Name, files})
	}
	return found, nil
}
