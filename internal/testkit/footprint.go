//go:build unix

package testkit

import (
	"io/fs"
	"path/filepath"
	"syscall"
)

// Footprint returns the bytes of disk that the files at or under path take. Holes
// do not count, nor do files that go meanwhile.
func Footprint(path string) (bytes int64) {
	_ = filepath.Walk(path, func(_ string, file fs.FileInfo, err error) error {
		if err == nil {
			bytes += file.Sys().(*syscall.Stat_t).Blocks * 512 //nolint:forcetypeassert // on every unix
		}
		return nil
	})
	return bytes
}
