//go:build unix

package disk

import (
	"os"
	"syscall"
)

// spareFiles is how few unused inodes make a file system as good as full.
const spareFiles = 256

// Free returns how many more bytes the file system of path lets any user write.
func Free(path string) (int64, error) {
	var stat syscall.Statfs_t
	if err := syscall.Statfs(path, &stat); err != nil {
		return 0, &os.PathError{Op: "statfs", Path: path, Err: err}
	}
	if stat.Files > 0 && stat.Ffree < spareFiles {
		return 0, nil
	}
	return int64(stat.Bavail) * int64(stat.Bsize), nil //nolint:unconvert // the types differ between systems
}
