//go:build unix

package monitor

import (
	"io/fs"
	"syscall"
)

// allocated is less than the size for Badger's files, which are sparse.
func allocated(info fs.FileInfo) int64 {
	if stat, ok := info.Sys().(*syscall.Stat_t); ok {
		return stat.Blocks * 512
	}
	return info.Size()
}
