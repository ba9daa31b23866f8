package simengine

import (
	"cmp"
	"errors"
	"io/fs"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/mount"
)

// imageFolders are all that a simulated image has, and they are empty.
var imageFolders = []string{"/bin", "/dev", "/etc", "/proc", "/root", "/sys", "/tmp"}

// A disk is the engine's [Options.Root]. Nothing is made in it until a volume or a container needs a folder.
type disk string

// volume returns a volume's Mountpoint. Without a disk it is made up, and is not where a real engine's might be.
func (d disk) volume(name string) string {
	return filepath.Join(cmp.Or(string(d), "/nonexistent"), "volumes", name, "_data")
}

func (d disk) layer(ctr *storedContainer) string {
	return filepath.Join(string(d), "containers", ctr.id, "diff")
}

// makeFolder keeps other users out of the folders on the way, since what is copied in may be setuid.
func (d disk) makeFolder(folder string) error {
	if d == "" {
		return nil
	}
	return cmp.Or(os.MkdirAll(folder, 0o700), os.Chmod(folder, 0o755))
}

// removeFolder leaves what it cannot delete to the owner of the disk.
func (d disk) removeFolder(folder string) {
	if d != "" {
		_ = os.RemoveAll(filepath.Dir(folder))
	}
}

// open returns a container's own files, without its mounts.
func (d disk) open(ctr *storedContainer) (fileSystem, error) {
	if d == "" {
		return fileSystem{}, errors.New("this simulated engine has no root folder, and so no files")
	}
	if ctr.layer == "" {
		for _, folder := range append([]string{"/"}, imageFolders...) {
			if err := d.makeFolder(filepath.Join(d.layer(ctr), folder)); err != nil {
				return fileSystem{}, err
			}
		}
		ctr.layer = d.layer(ctr)
	}
	return fileSystem{layer: ctr.layer, readOnly: ctr.host.ReadonlyRootfs}, nil
}

// mount returns the files that a container sees. As on a real engine, the mount points stay behind as changes.
func (d disk) mount(ctr *storedContainer) (fileSystem, error) {
	files, err := d.open(ctr)
	if err != nil {
		return files, err
	}
	outerFirst := func(a, b mountPoint) int { return cmp.Compare(a.Destination, b.Destination) }
	for _, m := range slices.SortedFunc(slices.Values(ctr.mounts), outerFirst) {
		err := files.locate(m.Destination).use(func(root *os.Root, name string) error { return root.MkdirAll(name, 0o755) })
		if err != nil {
			return files, err
		}
		files.mounts = append(files.mounts, m.MountPoint)
	}
	return files, nil
}

// A fileSystem joins the folder of a container's own files with those of its volumes. Its paths are absolute and clean.
type fileSystem struct {
	layer    string
	readOnly bool
	mounts   []container.MountPoint // outer ones first
}

// A place is where a container's path is on the disk.
type place struct {
	folder, name string
	unwritable   error // the reason, if there is one
}

func (f fileSystem) locate(at string) place {
	p := place{folder: f.layer, name: "." + at}
	if f.readOnly {
		p.unwritable = errors.New("container rootfs is marked read-only")
	}
	for _, m := range f.mounts {
		if rest, under := strings.CutPrefix(at, m.Destination); under && (rest == "" || rest[0] == '/') {
			if m.Type == mount.TypeVolume {
				p = place{folder: m.Source, name: "." + rest}
			}
			switch {
			case !m.RW:
				p.unwritable = errors.New("mounted volume is marked read-only")
			case m.Type == mount.TypeBind:
				p.unwritable = refuse(http.StatusNotImplemented, "a simulated engine leaves its host's files alone")
			}
		}
	}
	return p
}

// use confines an action to the place's folder, whatever links are in it.
func (p place) use(act func(root *os.Root, name string) error) error {
	root, err := os.OpenRoot(p.folder)
	if err != nil {
		return err
	}
	defer root.Close()
	return act(root, path.Clean(p.name))
}

// A file is any entry of a fileSystem.
type file struct {
	fs.FileInfo
	place
	path, link string
}

func (f fileSystem) stat(at string) (file, error) {
	found := file{place: f.locate(at), path: at}
	err := found.use(func(root *os.Root, name string) (err error) {
		if found.FileInfo, err = root.Lstat(name); err == nil && found.Mode().Type() == fs.ModeSymlink {
			found.link, err = root.Readlink(name)
		}
		return err
	})
	return found, err
}

// list returns a file and all that is below it, each folder before its contents.
func (f fileSystem) list(at string) ([]file, error) {
	top, err := f.stat(at)
	if err != nil || !top.IsDir() {
		return []file{top}, err
	}
	var children []fs.DirEntry
	err = top.use(func(root *os.Root, name string) (err error) {
		children, err = fs.ReadDir(root.FS(), name)
		return err
	})
	all := []file{top}
	for _, child := range children {
		below, err := f.list(path.Join(at, child.Name()))
		if err != nil {
			return nil, err
		}
		all = append(all, below...)
	}
	return all, err
}

// written returns what a container has that its image lacks, and the folders of the image that hold some of it.
func (ctr *storedContainer) written() ([]file, error) {
	if ctr.layer == "" {
		return nil, nil
	}
	all, err := fileSystem{layer: ctr.layer}.list("/")
	if err != nil {
		return nil, err
	}
	var written []file
	for i, f := range all {
		filled := i+1 < len(all) && path.Dir(all[i+1].path) == f.path
		if f.path != "/" && (filled || !slices.Contains(imageFolders, f.path)) {
			written = append(written, f)
		}
	}
	return written, nil
}

// writtenBytes is a container's SizeRw.
func (ctr *storedContainer) writtenBytes() (size int64) {
	written, _ := ctr.written() // an engine, too, answers without a size that it cannot measure
	for _, f := range written {
		if !f.IsDir() {
			size += f.Size()
		}
	}
	return size
}

func changes(c *call, ctr *storedContainer) error {
	written, err := ctr.written()
	if err != nil {
		return err
	}
	var list []container.FilesystemChange
	for _, f := range written {
		change := container.FilesystemChange{Path: f.path, Kind: container.ChangeAdd}
		if slices.Contains(imageFolders, f.path) {
			change.Kind = container.ChangeModify
		}
		list = append(list, change)
	}
	return c.reply(http.StatusOK, list)
}
