// Package disk makes changes to files and directories survive a power loss, and
// says how much room there is for more.
package disk

import (
	"errors"
	"os"
	"path/filepath"
)

// Modes of everything in a data directory.
const (
	DirMode  = 0o700
	FileMode = 0o600
)

// Sync flushes a file, or the names in a directory.
func Sync(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

// MakeDir creates dir and any missing parents, durably.
func MakeDir(dir string) error {
	parent := filepath.Dir(filepath.Clean(dir))
	if _, err := os.Stat(parent); errors.Is(err, os.ErrNotExist) {
		if err := MakeDir(parent); err != nil {
			return err
		}
	}
	if err := os.MkdirAll(dir, DirMode); err != nil {
		return err
	}
	return Sync(parent)
}

// Replace gives path new content in one durable step.
func Replace(path string, content []byte) error {
	draft := path + ".new"
	if err := os.WriteFile(draft, content, FileMode); err != nil {
		return err
	}
	if err := Sync(draft); err != nil {
		return err
	}
	if err := os.Rename(draft, path); err != nil {
		return err
	}
	return Sync(filepath.Dir(path))
}
