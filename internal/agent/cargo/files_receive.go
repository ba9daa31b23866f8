package cargo

import (
	"archive/tar"
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"path"
	"slices"
)

const (
	// typeNone is a kind of entry that no engine can make.
	typeNone = 'Z'
	// capabilityRecord holds the one extended attribute that an export has.
	capabilityRecord = "SCHILY.xattr.security.capability"
)

var fileTypes = []byte{
	tar.TypeReg, tar.TypeDir, tar.TypeSymlink, tar.TypeLink, tar.TypeChar, tar.TypeBlock, tar.TypeFifo,
}

// unpacking applies a container's changes to its copy.
//
// An engine unpacks with the container's volumes and binds mounted, and follows links. So each entry must come after
// one for its folder, which replaces any link there. An entry's name is then its true place, and can be held against
// the true places of the mounts.
type unpacking struct {
	engine engine
	copy   *container
	mounts paths
	types  map[string]byte // of the entries that the engine has been given
}

func (h *Hold) receiveFiles(ctx context.Context, c *container, changes []change, archive io.Reader) error {
	u := unpacking{engine: h.engine, copy: c, types: map[string]byte{"/": tar.TypeDir}}
	if err := u.findMounts(ctx); err != nil {
		return err
	}
	for _, ch := range changes { // Deletions come first, because they change the times of their folders.
		if ch.isDeletion() {
			if err := u.remove(ctx, rooted(ch.Path)); err != nil {
				return fmt.Errorf("delete %s: %w", ch.Path, err)
			}
		}
	}
	if err := u.unpack(ctx, archive); err != nil {
		return fmt.Errorf("write the container's files: %w", err)
	}
	return u.verify(ctx, changes)
}

// findMounts follows the links on the way to each mount point, as /var/run is on the way to /run/docker.sock.
func (u *unpacking) findMounts(ctx context.Context) error {
	places := map[string]string{"/": "/"}
	u.mounts = nil
	for _, point := range u.copy.mountPoints() {
		for _, name := range lineage(point) {
			if places[name] != "" {
				continue
			}
			place := path.Join(places[path.Dir(name)], path.Base(name))
			stat, err := u.engine.stat(ctx, u.copy.ID, place)
			if err != nil && !hasStatus(err, http.StatusNotFound) { // A deletion may have taken a folder on the way.
				return err
			}
			if places[name] = place; stat.LinkTarget != "" {
				places[name] = rooted(stat.LinkTarget)
			}
		}
		u.mounts = append(u.mounts, places[point])
	}
	return nil
}

// lineage returns the folders between the root and name, from the top, and then name.
func lineage(name string) []string {
	if name == "/" {
		return nil
	}
	return append(lineage(path.Dir(name)), name)
}

// remove deletes a path, for which the API has no call. But an engine clears an entry's path before it makes the entry,
// so one that it cannot make leaves nothing there. That ends the request with an error, and verify finds out the rest.
func (u *unpacking) remove(ctx context.Context, name string) error {
	if u.mounts.cover(name) {
		return nil
	}
	if name == "/" || u.mounts.passThrough(name) {
		return errors.New("the container has a mount in it")
	}
	var archive bytes.Buffer
	entries := tar.NewWriter(&archive)
	for _, step := range lineage(name) {
		header := &tar.Header{Name: step[1:], Typeflag: tar.TypeDir, Mode: 0o755} // The files bring the true mode.
		if step == name {
			header.Typeflag = typeNone
		}
		if err := entries.WriteHeader(header); err != nil {
			return err
		}
	}
	if err := u.engine.unpack(ctx, u.copy.ID, &archive); err != nil && !hasStatus(err, http.StatusInternalServerError) {
		return err
	}
	if !slices.Equal(u.mounts, u.copy.mountPoints()) { // One of the links on the way may have gone.
		return u.findMounts(ctx)
	}
	return nil
}

// unpack passes the archive's entries on to the engine, in one request.
func (u *unpacking) unpack(ctx context.Context, archive io.Reader) error {
	body, toEngine := io.Pipe()
	answered := make(chan error, 1)
	go func() {
		answered <- u.engine.unpack(ctx, u.copy.ID, body)
		_ = body.Close()
	}()
	buffered := bufio.NewWriterSize(toEngine, bufferSize)
	err := u.screen(tar.NewWriter(buffered), tar.NewReader(archive))
	if err == nil {
		err = buffered.Flush()
	}
	_ = toEngine.CloseWithError(err)
	if answer := <-answered; err == nil || errors.Is(err, io.ErrClosedPipe) {
		return answer
	}
	return err
}

// screen copies the entries that are not in a mount, each with a header of its own making.
func (u *unpacking) screen(to *tar.Writer, from *tar.Reader) error {
	buffer := make([]byte, bufferSize)
	for {
		h, err := from.Next()
		if errors.Is(err, io.EOF) {
			return to.Close()
		}
		if err != nil {
			return err
		}
		name := rooted(h.Name)
		if u.mounts.cover(name) {
			continue
		}
		if err := u.admit(name, h); err != nil {
			return fmt.Errorf("%q %w", h.Name, err)
		}
		header := &tar.Header{
			Format: tar.FormatPAX, Typeflag: h.Typeflag, Name: name[1:], Linkname: h.Linkname, Size: h.Size,
			Mode: h.Mode, Uid: h.Uid, Gid: h.Gid, ModTime: h.ModTime, Devmajor: h.Devmajor, Devminor: h.Devminor,
		}
		if capability, ok := h.PAXRecords[capabilityRecord]; ok {
			header.PAXRecords = map[string]string{capabilityRecord: capability}
		}
		if err := copyEntry(to, header, from, buffer); err != nil {
			return err
		}
	}
}

func (u *unpacking) admit(name string, h *tar.Header) error {
	switch {
	case !slices.Contains(fileTypes, h.Typeflag):
		return errors.New("is of an unknown type")
	case u.types[name] != 0:
		return errors.New("comes twice")
	case u.types[path.Dir(name)] != tar.TypeDir:
		return errors.New("comes without its folder")
	case h.Typeflag != tar.TypeDir && u.mounts.passThrough(name):
		return errors.New("would replace a folder that has a mount in it")
	}
	u.types[name] = h.Typeflag // A hard link needs no check, since the kernel makes none across mounts.
	return nil
}

// verify fails unless the copy differs from the image as the original does.
func (u *unpacking) verify(ctx context.Context, original []change) error {
	copied, err := u.engine.changes(ctx, u.copy.ID)
	if err != nil {
		return err
	}
	missing := map[string]bool{} // what the copy must show, and whether as a deletion
	for _, ch := range original {
		if ch.isDeletion() && !u.mounts.cover(ch.Path) {
			missing[ch.Path] = true
		}
	}
	folders := map[string]bool{} // These need not show: one may have been listed only for a socket in it.
	for name, kind := range u.types {
		if kind == tar.TypeDir {
			folders[asListed(name)] = true
		} else {
			missing[asListed(name)] = false
		}
	}
	made := slices.Concat(u.mounts, paths{rooted(u.copy.Config.WorkingDir)})
	for _, ch := range copied {
		deleted, wanted := missing[ch.Path]
		allowed := wanted || folders[ch.Path] || made.passThrough(ch.Path)
		if !allowed || deleted != ch.isDeletion() {
			return fmt.Errorf("the copy differs from the original at %s", ch.Path)
		}
	}
	for _, ch := range copied {
		delete(missing, ch.Path)
	}
	if len(missing) > 0 {
		return fmt.Errorf("the copy lacks the change to %s", slices.Min(slices.Collect(maps.Keys(missing))))
	}
	return nil
}
