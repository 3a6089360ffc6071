package simdisk

import (
	"bytes"
	"errors"
	"io"
	"maps"
	"os"
	"slices"
)

const (
	blockBytes  = 4096
	sectorBytes = 512
)

func blocksIn(size int64) int64 { return (size + blockBytes - 1) / blockBytes }

// content is a file's bytes, and how to get back to its last sync.
type content struct {
	file *os.File
	size int64
	// stored is the size of file. It is above size after a truncation, which is put off
	// so that the bytes of a file that is emptied and removed need not be held in memory.
	stored int64
	// filled says which blocks are not holes, and used counts those below size.
	filled []bool
	used   int64

	synced int64
	// before holds each changed block as it was at the sync, or nil for a hole.
	before map[int64][]byte
	// sizes holds the lowest size since the sync, and then each one after it.
	sizes []int64
}

func newContent(file *os.File, size int64) *content {
	c := &content{file: file, size: size, stored: size, filled: slices.Repeat([]bool{true}, int(blocksIn(size))), used: blocksIn(size)}
	c.forget()
	return c
}

func (c *content) forget() {
	c.synced, c.before, c.sizes = c.size, map[int64][]byte{}, []int64{c.size}
}

func (c *content) sync() error {
	err := c.store(c.size)
	c.forget()
	return err
}

// store gives the backing file a size.
func (c *content) store(size int64) error {
	if size == c.stored {
		return nil
	}
	c.setStored(size)
	return c.file.Truncate(size)
}

func (c *content) setStored(size int64) {
	blocks := int(blocksIn(size))
	c.stored, c.filled = size, append(c.filled, make([]bool, max(blocks-len(c.filled), 0))...)[:blocks]
}

// holes counts the blocks that a write of these bytes would add.
func (c *content) holes(from, to int64) (count int64) {
	for block := from / blockBytes; block < blocksIn(to); block++ {
		if block >= blocksIn(c.size) || !c.filled[block] {
			count++
		}
	}
	return count
}

func (c *content) read(into []byte, at int64) (int, error) {
	return c.file.ReadAt(into[:max(min(int64(len(into)), c.size-at), 0)], at)
}

func (c *content) block(index int64) ([]byte, error) {
	block := make([]byte, blockBytes)
	if _, err := c.file.ReadAt(block, index*blockBytes); err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	return block, nil
}

// remember comes before a change to these bytes. With written false, it passes over holes.
func (c *content) remember(from, to int64, written bool) (err error) {
	for index := from / blockBytes; index < blocksIn(to) && err == nil; index++ {
		switch _, known := c.before[index]; {
		case known:
		case index < int64(len(c.filled)) && c.filled[index]:
			c.before[index], err = c.block(index)
		case written:
			c.before[index] = nil
		}
	}
	return err
}

// dropTail carries out a truncation that was put off.
func (c *content) dropTail() error {
	if c.stored == c.size {
		return nil
	}
	return errors.Join(c.remember(c.size, c.stored, false), c.store(c.size))
}

func (c *content) write(data []byte, at int64) error {
	end := at + int64(len(data))
	if err := errors.Join(c.dropTail(), c.remember(at, end, true)); err != nil {
		return err
	}
	if _, err := c.file.WriteAt(data, at); err != nil {
		return err
	}
	c.used += c.holes(at, end)
	// A file's size may reach the disk after any block of an append.
	for c.size < end {
		c.size = min((max(c.size, at)/blockBytes+1)*blockBytes, end)
		c.sizes = append(c.sizes, c.size)
	}
	c.setStored(c.size)
	for index := at / blockBytes; index < blocksIn(end); index++ {
		c.filled[index] = true
	}
	return nil
}

func (c *content) truncate(size int64) (err error) {
	if size > c.size {
		err = errors.Join(c.dropTail(), c.store(size))
	}
	if c.resize(size); size < c.sizes[0] {
		c.sizes = nil
	}
	c.sizes = append(c.sizes, size)
	return err
}

func (c *content) resize(size int64) {
	c.size = size
	c.used = blocksIn(size) - c.holes(0, size)
}

// cut leaves the file as a power cut may, and counts the blocks that it lost.
func (c *content) cut(f fate) (lost int, _ error) {
	// Below floor the file has been there throughout. A truncation is atomic: if it is
	// lost, then so is all that was written in its place.
	floor, size, untruncated := c.sizes[0], c.size, false
	if f.loses(f.sizes) {
		size = c.sizes[0]
		if f.sizes < 1 {
			size = c.sizes[f.IntN(len(c.sizes))]
		}
		if untruncated = floor < c.synced && (f.sizes == 1 || f.IntN(2) == 0); untruncated {
			size = c.synced
		}
	}
	for _, index := range slices.Sorted(maps.Keys(c.before)) {
		written, err := c.block(index)
		if err != nil {
			return 0, err
		}
		start, left := index*blockBytes, slices.Clone(written)
		gained := min(max(floor-start, 0), blockBytes)
		if f.loses(f.blocks) {
			clear(left)
			copy(left, c.before[index])
			f.litter(left[gained:])
			f.tear(left, written)
		}
		if untruncated {
			clear(left[gained:])
			copy(left[gained:], c.before[index][min(gained, int64(len(c.before[index]))):])
		}
		left, written = left[:min(max(size-start, 0), blockBytes)], written[:min(max(c.size-start, 0), blockBytes)]
		if !bytes.HasPrefix(left, written) {
			lost++
		}
		if err := c.put(left, start); err != nil {
			return 0, err
		}
	}
	err := c.store(size)
	c.resize(size)
	c.forget()
	return lost, err
}

// put writes at most one block, and remembers nothing.
func (c *content) put(block []byte, start int64) error {
	if len(block) == 0 {
		return nil
	}
	c.setStored(max(c.stored, start+int64(len(block))))
	c.filled[start/blockBytes] = true
	_, err := c.file.WriteAt(block, start)
	return err
}
