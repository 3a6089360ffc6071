//go:build unix

package kv

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/dgraph-io/badger/v4"

	"example.com/seqstream/internal/disk"
	"example.com/seqstream/internal/testkit"
)

// flushed returns a closed database with one table, and its manifest.
func flushed(t *testing.T) (dir string, manifest []byte) {
	db := openQuiet(t, t.TempDir())
	db.put("a", 10, 10)
	testkit.Check(t, db.Close())
	return db.dir, testkit.Must(os.ReadFile(filepath.Join(db.dir, badger.ManifestFilename)))(t)
}

func TestEachChangeOfTheManifestIsNoted(t *testing.T) {
	dir, manifest := flushed(t)
	if note := testkit.Must(os.ReadFile(filepath.Join(dir, noteName)))(t); binary.BigEndian.Uint64(note) != uint64(len(manifest)) {
		t.Error("Badger no longer calls syncManifest, so a power loss can take a table's name")
	}
}

func TestOpensAfterAPowerLoss(t *testing.T) {
	// This manifest goes on to list a second table.
	dir, manifest := flushed(t)
	db := openQuiet(t, dir)
	db.put("b", 10, 10)
	testkit.Check(t, db.Close())
	longer := testkit.Must(os.ReadFile(filepath.Join(dir, badger.ManifestFilename)))(t)
	garbage, whole := bytes.Repeat([]byte{0xa5}, 4096), len(manifest)

	for name, left := range map[string]struct {
		file    string
		content []byte
	}{
		"a table without its name":   {badger.ManifestFilename, longer},
		"half a change":              {badger.ManifestFilename, longer[:len(longer)-2]},
		"a change that ends in 0":    {badger.ManifestFilename, append(longer[:whole+8:whole+8], make([]byte, len(longer)-whole-8)...)},
		"garbage for a change":       {badger.ManifestFilename, append(longer[:whole:whole], garbage[:20]...)},
		"garbage for a new memtable": {"00009.mem", garbage},
		"garbage for a value log":    {"000009.vlog", garbage},
		"garbage for the note":       {noteName, garbage[:8]},
	} {
		t.Run(name, func(t *testing.T) {
			dir, _ := flushed(t)
			testkit.Check(t, os.WriteFile(filepath.Join(dir, left.file), left.content, disk.FileMode))
			db := openQuiet(t, dir)
			db.expect(10)
			testkit.Check(t, db.Close())
		})
	}
}

// To take it for a torn write would drop a table, whose memtable is gone.
func TestDamageToASyncedManifestIsLoud(t *testing.T) {
	dir, manifest := flushed(t)
	for at := range manifest {
		spoilt := append(bytes.Clone(manifest), 0xa5)
		spoilt[at] ^= 16
		testkit.Check(t, os.WriteFile(filepath.Join(dir, badger.ManifestFilename), spoilt, disk.FileMode))
		if _, err := mendManifest(dir); err == nil {
			t.Fatalf("a flipped bit in byte %d went unnoticed", at)
		}
	}
}

type heardLines struct {
	logger
	formats chan string
}

func (h heardLines) Debugf(format string, _ ...any) {
	if format == valuesWritten || format == keysWritten {
		h.formats <- format
	}
}

func TestBadgerLogsTheStepsOfAWrite(t *testing.T) {
	heard := heardLines{logger{&DB{log: testkit.Logger(t)}}, make(chan string, 10)}
	db := testkit.Must(badger.Open(badger.DefaultOptions("").WithInMemory(true).WithMemTableSize(smallMemTable).WithLogger(heard)))(t)
	testkit.Check(t, errors.Join(db.Update(func(txn *badger.Txn) error { return txn.Set([]byte("k"), []byte("v")) }), db.Close()))
	if len(heard.formats) != 2 {
		t.Error("Badger has changed a line, so moved values can be lost with the name of their file")
	}
}
