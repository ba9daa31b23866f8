package simengine

import (
	"archive/tar"
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path"
	"strings"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/events"
)

// A copier answers the calls of docker cp and docker export. It copies files, folders and links, with their modes
// and times, and with their owners if the process is root's.
type copier struct {
	disk   disk
	events *eventLog
}

// find returns the file that a call names.
func (s copier) find(c *call, ctr *storedContainer) (fileSystem, file, error) {
	files, err := s.disk.mount(ctr)
	if err != nil {
		return files, file{}, err
	}
	found, err := files.stat(path.Join("/", c.query.Get("path")))
	if errors.Is(err, fs.ErrNotExist) {
		err = refuse(http.StatusNotFound, "Could not find the file %s in container %s", c.query.Get("path"), c.name)
	}
	return files, found, err
}

func describeFile(c *call, f file) {
	stat := container.PathStat{
		Name: path.Base(c.query.Get("path")), Size: f.Size(), Mode: f.Mode(), Mtime: f.ModTime(), LinkTarget: f.link,
	}
	if f.link != "" && !path.IsAbs(f.link) {
		stat.LinkTarget = path.Join(path.Dir(f.path), f.link)
	}
	c.w.Header().Set("X-Docker-Container-Path-Stat", base64.StdEncoding.EncodeToString(encode(stat)))
}

func (s copier) head(c *call, ctr *storedContainer) error {
	_, found, err := s.find(c, ctr)
	if err != nil {
		return err
	}
	describeFile(c, found)
	return c.replyEmpty(http.StatusOK)
}

func (s copier) get(c *call, ctr *storedContainer) error {
	files, top, err := s.find(c, ctr)
	if err != nil {
		return err
	}
	all, err := files.list(top.path)
	if err != nil {
		return err
	}
	describeFile(c, top)
	s.events.emitContainer(ctr, events.ActionArchivePath, nil)
	base := strings.TrimSuffix(path.Base(c.query.Get("path")), "/")
	return replyArchive(c, all, func(at string) string {
		return base + strings.TrimSuffix(strings.TrimPrefix(at, strings.TrimSuffix(top.path, "/")), "/")
	})
}

func (s copier) export(c *call, ctr *storedContainer) error {
	files, err := s.disk.open(ctr)
	if err != nil {
		return err
	}
	all, err := files.list("/")
	if err != nil {
		return err
	}
	s.events.emitContainer(ctr, events.ActionExport, nil)
	return replyArchive(c, all[1:], func(at string) string { return at[1:] })
}

func replyArchive(c *call, files []file, nameOf func(path string) string) error {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for _, f := range files {
		if err := f.pack(w, nameOf(f.path)); err != nil {
			return err
		}
	}
	if err := w.Close(); err != nil {
		return err
	}
	return c.replyBytes(http.StatusOK, "application/x-tar", archive.Bytes())
}

func (f file) pack(w *tar.Writer, as string) error {
	header, err := tar.FileInfoHeader(f.FileInfo, f.link)
	if err != nil {
		return err
	}
	header.ModTime = header.ModTime.Truncate(time.Second)
	if header.Name = as; f.IsDir() {
		header.Name += "/"
	}
	if err := w.WriteHeader(header); err != nil || !f.Mode().IsRegular() {
		return err
	}
	return f.use(func(root *os.Root, name string) error {
		content, err := root.ReadFile(name)
		if err == nil {
			_, err = w.Write(content)
		}
		return err
	})
}

func (s copier) put(c *call, ctr *storedContainer) error {
	files, into, err := s.find(c, ctr)
	if err != nil {
		return err
	}
	if !into.IsDir() {
		into.unwritable = errors.New("extraction point is not a directory")
	}
	if into.unwritable != nil && c.dialect.engine20 { // which takes it for a fault of its own
		return into.unwritable
	} else if into.unwritable != nil {
		return refuse(http.StatusBadRequest, "%v", into.unwritable)
	}
	if err := files.extract(tar.NewReader(bytes.NewReader(c.body)), into.path); err != nil {
		return err
	}
	s.events.emitContainer(ctr, events.ActionExtractToDir, nil)
	return c.replyEmpty(http.StatusOK)
}

func (f fileSystem) extract(archive *tar.Reader, into string) error {
	// Times are set last, because filling a folder changes its own.
	times := map[place]time.Time{}
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return err
		}
		if header.Typeflag == tar.TypeLink {
			header.Linkname = f.locate(path.Join(into, header.Linkname)).name
		}
		p := f.locate(path.Join(into, header.Name))
		if p.unwritable != nil {
			return p.unwritable
		}
		if err := p.use(func(root *os.Root, name string) error { return create(root, name, header, archive) }); err != nil {
			return err
		}
		if times[p] = header.ModTime; header.Typeflag == tar.TypeSymlink {
			delete(times, p)
		}
	}
	for p, at := range times {
		if err := p.use(func(root *os.Root, name string) error { return root.Chtimes(name, at, at) }); err != nil {
			return err
		}
	}
	return nil
}

// create makes one entry of an archive. It replaces what is there, unless both are folders.
func create(root *os.Root, name string, header *tar.Header, content io.Reader) error {
	err := root.MkdirAll(path.Dir(name), 0o755)
	if old, missing := root.Lstat(name); missing == nil && (!old.IsDir() || header.Typeflag != tar.TypeDir) {
		err = root.RemoveAll(name)
	}
	if err != nil {
		return err
	}
	switch header.Typeflag {
	case tar.TypeDir:
		err = root.MkdirAll(name, 0o755)
	case tar.TypeReg:
		var data []byte
		if data, err = io.ReadAll(content); err == nil {
			err = root.WriteFile(name, data, 0o600)
		}
	case tar.TypeSymlink:
		err = root.Symlink(header.Linkname, name)
	case tar.TypeLink:
		err = root.Link(header.Linkname, name)
	default:
		err = fmt.Errorf("a simulated engine cannot make %s, of type %c", header.Name, header.Typeflag)
	}
	if err == nil && os.Geteuid() == 0 {
		err = root.Lchown(name, header.Uid, header.Gid)
	}
	if err != nil || header.Typeflag == tar.TypeSymlink {
		return err
	}
	return root.Chmod(name, header.FileInfo().Mode()&^fs.ModeType)
}
