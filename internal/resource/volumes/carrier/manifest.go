package carrier

import (
	"archive/tar"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"maps"
	"path"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	// maxFolderPath leaves room for any file name within Linux's limit of 4096 bytes. An engine silently leaves a
	// longer path out of its archive.
	maxFolderPath = 3800
	// readAhead is how many entries one engine may be ahead of the other.
	readAhead = 256
)

// entry is all that is compared of one file.
type entry struct {
	path   string
	traits [7]trait
}

type trait struct{ name, value string }

func entryOf(h *tar.Header, content hash.Hash) entry {
	xattrs := maps.Clone(h.PAXRecords)
	maps.DeleteFunc(xattrs, func(key, _ string) bool { return !strings.HasPrefix(key, "SCHILY.xattr.") })
	return entry{path: path.Clean(strings.TrimPrefix(h.Name, folder)), traits: [...]trait{
		{"type", fmt.Sprintf("%c %d:%d", h.Typeflag, h.Devmajor, h.Devminor)},
		{"owner", fmt.Sprintf("%d:%d", h.Uid, h.Gid)},
		{"mode", fmt.Sprintf("%04o", h.Mode&0o7777)},
		{"link target", h.Linkname},
		{"xattrs", fmt.Sprintf("%q", xattrs)},
		{"content", hex.EncodeToString(content.Sum(nil))},
		{"mtime", h.ModTime.UTC().Format(time.RFC3339)},
	}}
}

// scan calls visit for each file of an archive, and returns a digest of them all.
func scan(archive io.Reader, visit func(entry) error) (digest string, err error) {
	files, whole, content := tar.NewReader(archive), sha256.New(), sha256.New()
	buffer := make([]byte, 256<<10)
	for {
		header, err := files.Next()
		switch {
		case errors.Is(err, io.EOF):
			return hex.EncodeToString(whole.Sum(nil)), nil
		case err != nil:
			return "", err
		case header.Typeflag == tar.TypeDir && len(header.Name) > maxFolderPath:
			return "", fmt.Errorf("folder %.60q… is nested too deeply for an engine to archive: shorten its path to %d bytes",
				header.Name, maxFolderPath)
		}
		content.Reset()
		if _, err := io.CopyBuffer(content, files, buffer); err != nil {
			return "", err
		}
		file := entryOf(header, content)
		_, _ = fmt.Fprintf(whole, "%q\n", file) // Writing to a hash cannot fail.
		if err := visit(file); err != nil {
			return "", err
		}
	}
}

func (c Carrier) scan(ctx context.Context, meter io.Writer, visit func(entry) error) (string, error) {
	archive, err := c.open(ctx)
	if err != nil {
		return "", err
	}
	defer archive.Close()
	digest, err := scan(io.TeeReader(archive, meter), visit)
	if err != nil {
		return "", c.cannotRead(err)
	}
	return digest, nil
}

// Digest returns a hash of everything in the volume that Copy preserves.
func (c Carrier) Digest(ctx context.Context) (string, error) {
	return c.scan(ctx, io.Discard, func(entry) error { return nil })
}

// Compare reads two volumes side by side, and returns their Digest if they are equal. Engines archive files in the
// order of their names, so Compare need not remember the files that it has passed. It writes what it reads from
// the first volume to meter.
func Compare(ctx context.Context, original, copied Carrier, meter io.Writer) (digest string, err error) {
	group, ctx := errgroup.WithContext(ctx)
	list := func(c Carrier, meter io.Writer, digest *string) <-chan entry {
		entries := make(chan entry, readAhead)
		group.Go(func() (err error) {
			*digest, err = c.scan(ctx, meter, func(file entry) error {
				select {
				case entries <- file:
					return nil
				case <-ctx.Done():
					return context.Cause(ctx)
				}
			})
			if err == nil { // After an error the list stays open, or its end would look like missing files.
				close(entries)
			}
			return err
		})
		return entries
	}
	originals, copies := list(original, meter, &digest), list(copied, io.Discard, new(string))
	group.Go(func() error {
		for {
			want, got := next(ctx, originals), next(ctx, copies)
			switch {
			case ctx.Err() != nil:
				return context.Cause(ctx)
			case want != got:
				return fmt.Errorf("the copy differs, so either the volume was written to meanwhile "+
					"or %s cannot keep it as it is: %s", copied.Engine.Name(), difference(want, got))
			case want == entry{}:
				return nil
			}
		}
	})
	err = group.Wait()
	return digest, err
}

// next returns the zero entry at the end of the list, or when ctx ends.
func next(ctx context.Context, entries <-chan entry) (file entry) {
	select {
	case file = <-entries:
	case <-ctx.Done():
	}
	return file
}

// difference describes the first way in which two unequal entries differ.
func difference(want, got entry) string {
	switch {
	case got.path == "":
		return fmt.Sprintf("it lacks %q", want.path)
	case want.path == "":
		return fmt.Sprintf("it also has %q", got.path)
	case want.path != got.path:
		return fmt.Sprintf("it has %q in place of %q", got.path, want.path)
	}
	i := 0
	for want.traits[i] == got.traits[i] {
		i++
	}
	return fmt.Sprintf("%q has the %s %q, not %q",
		want.path, want.traits[i].name, got.traits[i].value, want.traits[i].value)
}
