//go:build !linux

package hostpath

import "io/fs"

func identify(string, fs.FileInfo) (id uint64, network bool) { return 0, false }
