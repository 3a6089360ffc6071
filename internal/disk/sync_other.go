//go:build !linux

package disk

import "os"

// SyncData flushes a file's content.
func SyncData(file *os.File) error { return file.Sync() }
