package simdisk

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"syscall"

	"example.com/seqstream/internal/disk"
)

// limboName is the directory, hidden from the mount, of the removed files that a cut
// may bring back.
const limboName = ".removed"

// volume is the model of the disk, and knows nothing of FUSE. The backing directory
// mirrors its tree. Its user holds mu, except to call setRoom, cut and close.
type volume struct {
	mu      sync.Mutex
	backing string
	root    *inode
	// files holds those that have a name, may get one back, or are open.
	files  map[*inode]bool
	lastID uint64
	// unsynced is in order of time.
	unsynced []*naming
	ignore   func(path string) bool
	// capacity is in blocks, or negative for no limit.
	capacity int64
}

// inode is a file, which has content, or a directory, which has entries.
type inode struct {
	id   uint64
	mode fs.FileMode
	// parent is nil for the root, and for what has been removed.
	parent  *inode
	name    string
	entries map[string]*inode
	*content
	opens   int
	inLimbo bool
}

func (n *inode) path() string {
	if n.parent == nil {
		return "."
	}
	return path.Join(n.parent.path(), n.name)
}

// walk visits what is below n, in order, and each directory before its entries.
func (n *inode) walk(visit func(*inode) error) (err error) {
	for _, name := range slices.Sorted(maps.Keys(n.entries)) {
		child := n.entries[name]
		child.parent, child.name = n, name
		err = errors.Join(err, visit(child), child.walk(visit))
	}
	return err
}

func openVolume(backing string) (*volume, error) {
	v := &volume{backing: backing, files: map[*inode]bool{}, capacity: -1}
	v.root = v.newInode(fs.ModeDir | disk.DirMode)
	limbo := filepath.Join(backing, limboName)
	if err := errors.Join(os.RemoveAll(limbo), v.load(v.root), os.Mkdir(limbo, disk.DirMode)); err != nil {
		return nil, errors.Join(err, v.close())
	}
	return v, nil
}

func (v *volume) newInode(mode fs.FileMode) *inode {
	v.lastID++
	n := &inode{id: v.lastID, mode: mode}
	if mode.IsDir() {
		n.entries = map[string]*inode{}
	}
	return n
}

func (v *volume) load(dir *inode) error {
	entries, err := os.ReadDir(v.pathOf(dir))
	if err != nil {
		return err
	}
	for _, entry := range entries {
		info, err := entry.Info()
		if err != nil {
			return err
		}
		n := v.newInode(info.Mode())
		if dir.set(entry.Name(), n); info.IsDir() {
			err = v.load(n)
		} else {
			err = v.openBacking(n, v.pathOf(n), info.Size())
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (v *volume) openBacking(n *inode, path string, size int64) error {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, n.mode|disk.FileMode)
	if err == nil {
		n.content, v.files[n] = newContent(file, size), true
	}
	return err
}

func (v *volume) pathOf(n *inode) string { return filepath.Join(v.backing, n.path()) }

func (v *volume) limboOf(n *inode) string {
	return filepath.Join(v.backing, limboName, strconv.FormatUint(n.id, 10))
}

// collect lets go of a file that nothing can reach any more.
func (v *volume) collect(n *inode) error {
	if !v.files[n] || n.parent != nil || n.inLimbo || n.opens > 0 {
		return nil
	}
	delete(v.files, n)
	n.before = map[int64][]byte{}
	return n.file.Close()
}

func (v *volume) usedBlocks() (blocks int64) {
	for n := range v.files {
		if n.parent != nil || n.opens > 0 {
			blocks += n.used
		}
	}
	return blocks
}

func (v *volume) setRoom(bytes int64) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.capacity = -1; bytes >= 0 {
		v.capacity = v.usedBlocks() + bytes/blockBytes
	}
}

func (v *volume) freeBlocks() int64 { return max(v.capacity-v.usedBlocks(), 0) }

func (v *volume) write(n *inode, data []byte, at int64) error {
	if v.capacity >= 0 && n.holes(at, at+int64(len(data))) > v.freeBlocks() {
		return syscall.ENOSPC
	}
	return n.write(data, at)
}

func (v *volume) sync(n *inode) error {
	name := n.path()
	if n.mode.IsDir() {
		name += "/"
	}
	switch {
	case v.ignore != nil && v.ignore(name):
		return nil
	case n.mode.IsDir():
		return v.syncNames(n)
	}
	return n.sync()
}

// cut decides the names first, and then the bytes of the files that still have one.
func (v *volume) cut(f fate) (Loss, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	loss := Loss{Blocks: map[string]int{}, Names: map[string]int{}}
	err := v.cutNames(f, loss.Names)
	return loss, errors.Join(err, v.root.walk(func(n *inode) error {
		if n.mode.IsDir() {
			return nil
		}
		lost, err := n.cut(f)
		if lost > 0 {
			loss.Blocks[n.path()] = lost
		}
		return err
	}))
}

func (v *volume) close() (err error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for n := range v.files {
		err = errors.Join(err, n.sync(), n.file.Close())
	}
	clear(v.files)
	return errors.Join(err, os.RemoveAll(filepath.Join(v.backing, limboName)))
}
