package simdisk

// The changes to one directory reach the disk in order, and each is atomic. Directories
// are independent, unless a rename went from one to another.

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"syscall"

	"example.com/seqstream/internal/disk"
)

// naming is a creation, a rename or a removal.
type naming struct {
	path string
	// dirs holds the directories in whose order it takes part.
	dirs []*inode
	undo func()
	// removed is what lost its name, if anything.
	removed *inode
}

func (m *naming) touches(dirs map[*inode]bool) bool {
	return slices.ContainsFunc(m.dirs, func(dir *inode) bool { return dirs[dir] })
}

func (m *naming) addTo(dirs map[*inode]bool) {
	for _, dir := range m.dirs {
		dirs[dir] = true
	}
}

// set gives a name in the directory n to child, or to nothing.
func (n *inode) set(name string, child *inode) {
	if old := n.entries[name]; old != nil {
		old.parent = nil
	}
	if delete(n.entries, name); child != nil {
		n.entries[name], child.parent, child.name = child, n, name
	}
}

func (v *volume) create(dir *inode, name string, mode fs.FileMode) (_ *inode, err error) {
	if dir.entries[name] != nil || dir == v.root && name == limboName {
		return nil, syscall.EEXIST
	}
	n, backing := v.newInode(mode), filepath.Join(v.pathOf(dir), name)
	if mode.IsDir() {
		err = os.Mkdir(backing, mode.Perm()|disk.DirMode)
	} else {
		err = v.openBacking(n, backing, 0)
	}
	if err != nil {
		return nil, err
	}
	dir.set(name, n)
	v.unsynced = append(v.unsynced, &naming{path: n.path(), dirs: []*inode{dir}, undo: func() { dir.set(name, nil) }})
	return n, nil
}

// vacate frees n's name in the backing directory.
func (v *volume) vacate(n *inode) error {
	if n.mode.IsDir() {
		return os.Remove(v.pathOf(n))
	}
	n.inLimbo = true
	return os.Rename(v.pathOf(n), v.limboOf(n))
}

func (v *volume) remove(dir *inode, name string) error {
	n := dir.entries[name]
	if n == nil {
		return syscall.ENOENT
	}
	if err := v.vacate(n); err != nil {
		return err
	}
	v.unsynced = append(v.unsynced, &naming{path: n.path(), dirs: []*inode{dir}, undo: func() { dir.set(name, n) }, removed: n})
	dir.set(name, nil)
	return nil
}

func (v *volume) rename(from *inode, oldName string, to *inode, newName string) error {
	n, replaced := from.entries[oldName], to.entries[newName]
	if n == nil {
		return syscall.ENOENT
	}
	if replaced != nil {
		if err := v.vacate(replaced); err != nil {
			return err
		}
	}
	if err := os.Rename(v.pathOf(n), filepath.Join(v.pathOf(to), newName)); err != nil {
		return err
	}
	dirs := []*inode{from, to}
	// Nothing may be moved into a directory whose own creation is then lost.
	for above := to.parent; from != to && above != nil; above = above.parent {
		dirs = append(dirs, above)
	}
	v.unsynced = append(v.unsynced, &naming{path: path.Join(to.path(), newName), dirs: dirs, removed: replaced, undo: func() {
		to.set(newName, replaced)
		from.set(oldName, n)
	}})
	from.set(oldName, nil)
	to.set(newName, n)
	return nil
}

// syncNames makes dir's changes durable, and those that they come after.
func (v *volume) syncNames(dir *inode) (err error) {
	synced := map[*inode]bool{dir: true}
	for i, m := range slices.Backward(v.unsynced) {
		if !m.touches(synced) {
			continue
		}
		m.addTo(synced)
		switch v.unsynced[i] = nil; {
		case m.removed == nil:
		case m.removed.mode.IsDir():
			synced[m.removed] = true
		default:
			m.removed.inLimbo = false
			err = errors.Join(err, os.Remove(v.limboOf(m.removed)), v.collect(m.removed))
		}
	}
	v.unsynced = slices.DeleteFunc(v.unsynced, func(m *naming) bool { return m == nil })
	return err
}

// cutNames takes the backing directory apart, undoes the last changes of each
// directory, and puts together what is left.
func (v *volume) cutNames(f fate, lost map[string]int) error {
	var dirs []string
	err := v.root.walk(func(n *inode) error {
		if n.mode.IsDir() {
			dirs = append(dirs, v.pathOf(n))
			return nil
		}
		return v.vacate(n)
	})
	for _, dir := range slices.Backward(dirs) {
		err = errors.Join(err, os.Remove(dir))
	}

	behind := map[*inode]bool{}
	undone := slices.DeleteFunc(v.unsynced, func(m *naming) bool {
		if !m.touches(behind) && !f.loses(f.names) {
			return true
		}
		m.addTo(behind)
		return false
	})
	for _, m := range slices.Backward(undone) {
		m.undo()
		lost[m.path]++
	}
	v.unsynced = nil

	for n := range v.files {
		n.parent, n.opens = nil, 0 // the walk finds those that still have a name
	}
	err = errors.Join(err, v.root.walk(func(n *inode) error {
		if n.mode.IsDir() {
			return os.Mkdir(v.pathOf(n), n.mode.Perm()|disk.DirMode)
		}
		n.inLimbo = false
		return os.Rename(v.limboOf(n), v.pathOf(n))
	}))
	for n := range v.files {
		if n.inLimbo {
			n.inLimbo, err = false, errors.Join(err, os.Remove(v.limboOf(n)))
		}
		err = errors.Join(err, v.collect(n))
	}
	return err
}
