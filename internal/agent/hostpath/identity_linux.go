package hostpath

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// networkTypes are the file systems whose source names the same files on every host.
var networkTypes = []string{
	"nfs", "nfs4", "cifs", "smb3", "ceph", "lustre", "gpfs", "beegfs", "afs",
	"fuse.glusterfs", "fuse.ceph-fuse", "fuse.juicefs", "fuse.sshfs", "fuse.gcsfuse", "fuse.rclone",
}

// The kernel escapes these four characters in its table of mounts.
var unescape = strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)

type mount struct {
	device string
	root   string // the folder of the file system that is mounted
	point  string
	fsType string
	source string
}

// identify returns the ID and Network fields of a path's State. The ID is zero if it cannot be told.
func identify(name string, info fs.FileInfo) (id uint64, network bool) {
	name, linkErr := filepath.EvalSymlinks(name)
	table, tableErr := os.ReadFile("/proc/self/mountinfo")
	boot, bootErr := os.ReadFile("/proc/sys/kernel/random/boot_id")
	stat, ok := info.Sys().(*syscall.Stat_t)
	if !ok || errors.Join(linkErr, tableErr, bootErr) != nil {
		return 0, false
	}
	mounts := parseMounts(string(table))
	if share := shareOf(name, mounts); share != "" {
		return shortSum([]byte(share)), true
	}
	// Engines that run on one machine share its files, unless they have different ones mounted below.
	local := fmt.Appendln(boot, stat.Dev, stat.Ino)
	for _, m := range mounts {
		if m.point != name && Within(m.point, name) {
			local = fmt.Appendln(local, m.device, m.root, m.point)
		}
	}
	return shortSum(local), false
}

// shareOf returns a path's server and its place there, or "" if it is on a local file system.
func shareOf(name string, mounts []mount) string {
	var on mount
	for _, m := range mounts {
		if Within(name, m.point) && len(m.point) >= len(on.point) { // A later mount hides an earlier one.
			on = m
		}
	}
	if !slices.Contains(networkTypes, on.fsType) {
		return ""
	}
	return path.Join(on.source, on.root, strings.TrimPrefix(name, on.point))
}

// parseMounts reads /proc/self/mountinfo. It skips a line that it cannot read, where moby/sys/mountinfo would reject
// the whole table.
func parseMounts(table string) (mounts []mount) {
	for line := range strings.Lines(table) {
		before, after, _ := strings.Cut(line, " - ")
		if place, origin := strings.Fields(before), strings.Fields(after); len(place) >= 5 && len(origin) >= 2 {
			mounts = append(mounts, mount{
				device: place[2], root: unescape.Replace(place[3]), point: unescape.Replace(place[4]),
				fsType: origin[0], source: unescape.Replace(origin[1]),
			})
		}
	}
	return mounts
}
