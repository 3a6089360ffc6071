package simdisk

import (
	"context"
	"errors"
	"maps"
	"os"
	"slices"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"
)

// node serves an inode to the kernel.
type node struct {
	fs.Inode
	volume *volume
	inode  *inode
	// refused is set while the kernel may have cached a page that it could not write.
	refused bool
}

// The library finds these by their signatures, and passes over a wrong one in silence.
var _ interface {
	fs.NodeLookuper
	fs.NodeReaddirer
	fs.NodeGetattrer
	fs.NodeSetattrer
	fs.NodeCreater
	fs.NodeMkdirer
	fs.NodeUnlinker
	fs.NodeRmdirer
	fs.NodeRenamer
	fs.NodeOpener
	fs.NodeReleaser
	fs.NodeReader
	fs.NodeWriter
	fs.NodeFsyncer
	fs.NodeStatfser
} = (*node)(nil)

// handle is empty, but the library reports no release of a file without one.
type handle struct{}

func (n *node) do(operation func() error) syscall.Errno {
	n.volume.mu.Lock()
	defer n.volume.mu.Unlock()
	err := operation()
	if errno, ok := errors.AsType[syscall.Errno](err); ok || err == nil {
		return errno
	}
	return syscall.EIO
}

func describe(n *inode, out *fuse.Attr) {
	out.Ino, out.Mode, out.Nlink = n.id, uint32(n.mode.Perm())|syscall.S_IFDIR, 1
	out.Uid, out.Gid, out.Blksize = uint32(os.Getuid()), uint32(os.Getgid()), blockBytes
	if !n.mode.IsDir() {
		out.Mode, out.Size, out.Blocks = uint32(n.mode.Perm())|syscall.S_IFREG, uint64(n.size), uint64(n.used*blockBytes/sectorBytes)
	}
}

// child answers with the inode that find returns.
func (n *node) child(ctx context.Context, out *fuse.EntryOut, find func() (*inode, error)) (child *fs.Inode, errno syscall.Errno) {
	errno = n.do(func() error {
		found, err := find()
		if err == nil {
			describe(found, &out.Attr)
			child = n.NewInode(ctx, &node{volume: n.volume, inode: found}, fs.StableAttr{Mode: out.Mode & syscall.S_IFMT, Ino: found.id})
		}
		return err
	})
	return child, errno
}

func (n *node) Lookup(ctx context.Context, name string, out *fuse.EntryOut) (*fs.Inode, syscall.Errno) {
	return n.child(ctx, out, func() (*inode, error) {
		if found := n.inode.entries[name]; found != nil {
			return found, nil
		}
		return nil, syscall.ENOENT
	})
}

func (n *node) Readdir(context.Context) (fs.DirStream, syscall.Errno) {
	var entries []fuse.DirEntry
	errno := n.do(func() error {
		for _, name := range slices.Sorted(maps.Keys(n.inode.entries)) {
			var attr fuse.Attr
			describe(n.inode.entries[name], &attr)
			entries = append(entries, fuse.DirEntry{Name: name, Mode: attr.Mode, Ino: attr.Ino})
		}
		return nil
	})
	return fs.NewListDirStream(entries), errno
}

func (n *node) Getattr(ctx context.Context, _ fs.FileHandle, out *fuse.AttrOut) syscall.Errno {
	return n.Setattr(ctx, nil, new(fuse.SetAttrIn), out)
}

// Setattr keeps no times and no owners.
func (n *node) Setattr(_ context.Context, _ fs.FileHandle, in *fuse.SetAttrIn, out *fuse.AttrOut) syscall.Errno {
	return n.do(func() (err error) {
		if size, ok := in.GetSize(); ok {
			err = n.inode.truncate(int64(size))
		}
		if mode, ok := in.GetMode(); ok {
			n.inode.mode = n.inode.mode.Type() | os.FileMode(mode).Perm()
		}
		describe(n.inode, &out.Attr)
		return err
	})
}

// openFlags spares close a request, which a child between fork and exec could wait on for ever.
const openFlags = fuse.FOPEN_NOFLUSH | fuse.FOPEN_KEEP_CACHE

func (n *node) Create(ctx context.Context, name string, _, mode uint32, out *fuse.EntryOut) (*fs.Inode, fs.FileHandle, uint32, syscall.Errno) {
	child, errno := n.child(ctx, out, func() (*inode, error) {
		created, err := n.volume.create(n.inode, name, os.FileMode(mode).Perm())
		if err == nil {
			created.opens++
		}
		return created, err
	})
	return child, handle{}, openFlags, errno
}

func (n *node) Mkdir(ctx context.Context, name string, mode uint32, out *fuse.EntryOut) (*fs.Inode, syscall.Errno) {
	return n.child(ctx, out, func() (*inode, error) { return n.volume.create(n.inode, name, os.ModeDir|os.FileMode(mode).Perm()) })
}

func (n *node) Unlink(_ context.Context, name string) syscall.Errno {
	return n.do(func() error { return n.volume.remove(n.inode, name) })
}

func (n *node) Rmdir(ctx context.Context, name string) syscall.Errno { return n.Unlink(ctx, name) }

func (n *node) Rename(_ context.Context, name string, parent fs.InodeEmbedder, newName string, flags uint32) syscall.Errno {
	to, ok := parent.(*node)
	if !ok || flags != 0 {
		return syscall.EINVAL
	}
	return n.do(func() error { return n.volume.rename(n.inode, name, to.inode, newName) })
}

func (n *node) Open(context.Context, uint32) (_ fs.FileHandle, flags uint32, errno syscall.Errno) {
	errno = n.do(func() error {
		if !n.volume.files[n.inode] { // removed since its lookup
			return syscall.ENOENT
		}
		n.inode.opens++
		if flags = openFlags; n.refused {
			flags, n.refused = flags&^fuse.FOPEN_KEEP_CACHE, false
		}
		return nil
	})
	return handle{}, flags, errno
}

func (n *node) Release(context.Context, fs.FileHandle) syscall.Errno {
	return n.do(func() error {
		n.inode.opens--
		return n.volume.collect(n.inode)
	})
}

func (n *node) Read(_ context.Context, _ fs.FileHandle, into []byte, at int64) (fuse.ReadResult, syscall.Errno) {
	var count int
	errno := n.do(func() (err error) {
		count, err = n.inode.read(into, at)
		return err
	})
	return fuse.ReadResultData(into[:count]), errno
}

func (n *node) Write(_ context.Context, _ fs.FileHandle, data []byte, at int64) (uint32, syscall.Errno) {
	return uint32(len(data)), n.do(func() error {
		err := n.volume.write(n.inode, data, at)
		n.refused = n.refused || err != nil
		return err
	})
}

// Fsync also hears of fdatasync, msync, a write under O_SYNC and the sync of a directory.
func (n *node) Fsync(context.Context, fs.FileHandle, uint32) syscall.Errno {
	return n.do(func() error { return n.volume.sync(n.inode) })
}

func (n *node) Statfs(_ context.Context, out *fuse.StatfsOut) syscall.Errno {
	return n.do(func() error {
		var backing syscall.Statfs_t
		err := syscall.Statfs(n.volume.backing, &backing)
		if out.FromStatfsT(&backing); n.volume.capacity >= 0 {
			free := uint64(n.volume.freeBlocks())
			out.Bsize, out.Frsize, out.Blocks, out.Bfree, out.Bavail = blockBytes, blockBytes, uint64(n.volume.capacity), free, free
		}
		return err
	})
}
