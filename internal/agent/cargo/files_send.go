package cargo

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
)

// sendFiles writes two parts: the changes, and an archive of those that are not deletions.
func (h *Hold) sendFiles(ctx context.Context, c *container, out PartWriter) error {
	changes, err := h.engine.changes(ctx, c.ID)
	if err != nil {
		return err
	}
	changes = c.toCarry(changes)
	if err := writeDocument(out, changes); err != nil {
		return err
	}
	if len(changes) > 0 {
		if err := h.sendArchive(ctx, c.ID, changes, out); err != nil {
			return fmt.Errorf("read the container's files: %w", err)
		}
	}
	return out.EndPart()
}

func (h *Hold) sendArchive(ctx context.Context, id string, changes []change, out io.Writer) error {
	seen := map[string]bool{}
	for _, ch := range changes {
		if !ch.isDeletion() {
			seen[ch.Path] = false
		}
	}
	export, err := h.engine.open(ctx, containerRoute(id, "export"))
	if err != nil {
		return err
	}
	defer export.Close()
	if err := pick(tar.NewWriter(out), tar.NewReader(export), seen); err != nil {
		return err
	}
	// An export leaves out sockets, which mean nothing without their process. But it also passes in silence over a file
	// that it cannot read.
	for name, found := range seen {
		if found {
			continue
		}
		stat, err := h.engine.stat(ctx, id, name)
		if err != nil {
			return err
		}
		if stat.Mode&fs.ModeSocket == 0 {
			return fmt.Errorf("the engine leaves %s out of its export", name)
		}
	}
	return nil
}

// pick copies the entries whose paths are keys of seen, and sets those. It reads no further than it must.
func pick(to *tar.Writer, from *tar.Reader, seen map[string]bool) error {
	buffer := make([]byte, bufferSize)
	for left := len(seen); left > 0; {
		header, err := from.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return err
		}
		name := rooted(header.Name)
		listed := asListed(name)
		found, wanted := seen[listed]
		if !wanted {
			continue
		}
		if seen[listed] = true; !found && listed == name { // If a name is not as listed, more may be listed alike.
			left--
		}
		header.Format = tar.FormatPAX
		if err := copyEntry(to, header, from, buffer); err != nil {
			return err
		}
	}
	return to.Close()
}

const bufferSize = 128 << 10

func copyEntry(to *tar.Writer, header *tar.Header, content io.Reader, buffer []byte) error {
	if err := to.WriteHeader(header); err != nil {
		return err
	}
	_, err := io.CopyBuffer(to, content, buffer)
	return err
}
