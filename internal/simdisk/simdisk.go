// Package simdisk is a disk whose power can be cut. Killing a process leaves the
// kernel's cache intact, so only a file system can lose what was not synced. This one
// is served over FUSE, on Linux, and keeps its files in a backing directory.
//
// It promises what POSIX does and little more. Syncing a file does not save its name,
// and syncing a directory saves neither its files' bytes nor its own name.
package simdisk

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
)

// Disk is a mounted file system. The process that serves it must not map its files,
// run programs from it, or start one with a working directory or a file in it.
type Disk struct {
	volume *volume
	at     string

	mu sync.Mutex
	// unmount is nil while nothing is mounted. With force, it cuts off any user.
	unmount func(force bool) error
	dismiss func()
}

// Loss is what a power cut took, by path within the disk.
type Loss struct {
	// Blocks counts the blocks of 4 KiB that are not as they were last written.
	Blocks map[string]int
	// Names counts the creations, renames and removals that were undone.
	Names map[string]int
}

// Total sums over all paths.
func (l Loss) Total() (blocks, names int) {
	for _, n := range l.Blocks {
		blocks += n
	}
	for _, n := range l.Names {
		names += n
	}
	return blocks, names
}

// Mount serves the directory backing at the directory at. What backing holds counts as
// synced. Until Close, change it only through the mount.
func Mount(backing, at string) (*Disk, error) {
	v, err := openVolume(backing)
	if err != nil {
		return nil, err
	}
	d := &Disk{volume: v, at: at}
	if d.dismiss, err = unmountAtExit(at); err == nil {
		if d.unmount, err = mount(v, at); err == nil {
			return d, nil
		}
		d.dismiss()
	}
	return nil, errors.Join(fmt.Errorf("mount a simulated disk: %w", err), v.close())
}

// CutPower loses all or part of what was not synced. Whatever used the disk must have
// ended. It is mounted anew, so that nothing survives in the kernel's cache.
func (d *Disk) CutPower(random *rand.Rand) (Loss, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.unmount == nil {
		return Loss{}, fmt.Errorf("%s is not mounted", d.at)
	}
	if err := d.unmount(false); err != nil {
		return Loss{}, fmt.Errorf("end whatever uses %s before its power is cut: %w", d.at, err)
	}
	d.unmount = nil
	loss, err := d.volume.cut(newFate(random))
	if err == nil {
		d.unmount, err = mount(d.volume, d.at)
	}
	return loss, err
}

// SetRoom sets the free space, which writes then use up and removals give back. A
// hole in a file takes none. A negative number lifts the limit.
func (d *Disk) SetRoom(bytes int64) { d.volume.setRoom(bytes) }

// IgnoreSyncs makes a sync do nothing if ignore accepts its path, which is relative to
// the mount and ends in a slash for a directory. Nil restores them all.
func (d *Disk) IgnoreSyncs(ignore func(path string) bool) {
	d.volume.mu.Lock()
	defer d.volume.mu.Unlock()
	d.volume.ignore = ignore
}

// Close unmounts, even if the disk is in use, and leaves every write in the backing
// directory. It may be called again.
func (d *Disk) Close() (err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.dismiss == nil {
		return nil
	}
	if d.unmount != nil {
		err = d.unmount(true)
	}
	d.dismiss()
	d.unmount, d.dismiss = nil, nil
	return errors.Join(err, d.volume.close())
}
