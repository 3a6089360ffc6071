package simdisk

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"example.com/seqstream/internal/testkit"
)

// rig works a volume by path.
type rig struct {
	*volume
	t *testing.T
}

func newRig(t *testing.T) rig {
	r := rig{testkit.Must(openVolume(t.TempDir()))(t), t}
	t.Cleanup(func() { testkit.Check(t, r.close()) })
	return r
}

func (r rig) at(path string) *inode {
	n := r.root
	for name := range strings.SplitSeq(path, "/") {
		if name != "." {
			n = n.entries[name]
		}
	}
	return n
}

// run takes steps such as "write a text; sync .".
func (r rig) run(script string) {
	for step := range strings.SplitSeq(script, ";") {
		words := append(strings.Fields(step), "")
		dir, name := r.at(filepath.Dir(words[1])), filepath.Base(words[1])
		var err error
		switch words[0] {
		case "mkdir":
			_, err = r.create(dir, name, fs.ModeDir|0o700)
		case "make": // with its own name as its synced content
			n := testkit.Must(r.create(dir, name, 0o600))(r.t)
			err = errors.Join(r.write(n, []byte(name), 0), r.sync(n))
		case "append":
			err = r.write(r.at(words[1]), []byte(words[2]), r.at(words[1]).size)
		case "empty":
			err = r.at(words[1]).truncate(0)
		case "remove":
			err = r.remove(dir, name)
		case "rename":
			err = r.rename(dir, name, r.at(filepath.Dir(words[2])), filepath.Base(words[2]))
		case "sync":
			err = r.sync(r.at(words[1]))
		}
		testkit.Check(r.t, err)
	}
}

// listing describes the backing directory, with whatever is left in limbo.
func (r rig) listing() string {
	var found []string
	backing := os.DirFS(r.backing)
	testkit.Check(r.t, fs.WalkDir(backing, ".", func(path string, entry fs.DirEntry, err error) error {
		if !entry.IsDir() {
			found = append(found, fmt.Sprintf("%s=%s", path, testkit.Must(fs.ReadFile(backing, path))(r.t)))
		} else if path != "." && path != limboName {
			found = append(found, path+"/")
		}
		return err
	}))
	return strings.Join(found, " ")
}

func TestACutLeavesExactlyTheseStates(t *testing.T) {
	for script, want := range map[string][]string{
		"make a; sync .":                                   {"a=a"},
		"make a; make b":                                   {"", "a=a", "a=a b=b"},
		"make a; sync .; make b; rename b a":               {"a=a", "a=a b=b", "a=b"},
		"make a; sync .; empty a; remove a":                {"", "a=", "a=a"},
		"make a; sync .; remove a; make a; remove a":       {"", "a=a"},
		"mkdir d; make d/a; sync d":                        {"", "d/ d/a=a"},
		"mkdir d; sync .; make d/a; make b":                {"b=b d/", "b=b d/ d/a=a", "d/", "d/ d/a=a"},
		"make a; sync .; mkdir d; rename a d/a":            {"a=a", "a=a d/", "d/ d/a=a"},
		"mkdir d; make a; rename a d/a; sync d":            {"d/ d/a=a"},
		"mkdir d; make d/a; remove d/a; remove d; sync .":  {""},
		"mkdir d; make d/a; sync d; sync .; rename d e":    {"d/ d/a=a", "e/ e/a=a"},
		"make a; sync .; empty a; append a longer; sync a": {"a=longer"},
	} {
		seen := map[string]bool{}
		for seed := range uint64(30) {
			r := newRig(t)
			r.run(script)
			testkit.Must(r.cut(fate{rand.New(rand.NewPCG(seed, 1)), 0.5, 0.5, 0.4}))(t)
			seen[r.listing()] = true
		}
		if got := slices.Sorted(maps.Keys(seen)); !slices.Equal(got, want) {
			t.Errorf("%s: left %q, want %q", script, got, want)
		}
	}
}

func TestIgnoredSyncsSaveNothing(t *testing.T) {
	r := newRig(t)
	r.run("mkdir d; make a; make b; sync .")
	r.ignore = func(path string) bool { return path == "a" || path == "d/" }
	r.run("append a x; sync a; append b x; sync b; make d/c; sync d")
	loss := testkit.Must(r.cut(fate{rand.New(rand.NewPCG(1, 1)), 1, 1, 1}))(t)
	if got := fmt.Sprint(r.listing(), loss); got != "a=a b=bx d/{map[a:1] map[d/c:1]}" {
		t.Error(got)
	}
}

// Each write has a byte of its own, so what a cut leaves can be traced.
func TestOnlyUnsyncedBytesChange(t *testing.T) {
	random, r := rand.New(rand.NewPCG(1, 2)), newRig(t)
	r.run("make f; sync .")
	file, now, seen := r.at("f"), []byte("f"), map[string]bool{}
	resize := func(size int) { now = append(now, make([]byte, max(size-len(now), 0))...)[:size] }
	for round := range 500 {
		synced, floor := slices.Clone(now), len(now)
		for step := range 1 + random.IntN(6) {
			switch at := random.IntN(5 * blockBytes); random.IntN(6) {
			case 0:
				testkit.Check(t, r.sync(file))
				synced, floor = slices.Clone(now), len(now)
			case 1:
				testkit.Check(t, file.truncate(int64(at)))
				resize(at)
				floor = min(floor, at)
			default:
				data := bytes.Repeat([]byte{byte(round*7 + step)}, 1+random.IntN(2*blockBytes))
				testkit.Check(t, r.write(file, data, int64(at)))
				resize(max(len(now), at+len(data)))
				copy(now[at:], data)
			}
		}
		live := make([]byte, len(now)+1)
		if n := testkit.Must(file.read(live, 0))(t); !bytes.Equal(live[:n], now) {
			t.Fatalf("round %d: the file does not read as it was written", round)
		}
		f := newFate(random)
		loss := testkit.Must(r.cut(f))(t)
		left := testkit.Must(os.ReadFile(r.pathOf(file)))(t)
		if len(left) < floor || f.blocks == 1 && f.sizes == 1 && !bytes.Equal(left, synced) || len(loss.Blocks) == 0 && len(left) == len(now) && floor == len(synced) && !bytes.Equal(left[:floor], now[:floor]) {
			t.Fatalf("round %d: %d bytes were synced, and a loss of %v left %d", round, len(synced), loss, len(left))
		}
		for at := 0; at < floor; at += sectorBytes {
			end := min(at+sectorBytes, floor)
			isOld, isNew := bytes.Equal(left[at:end], synced[at:end]), bytes.Equal(left[at:end], now[at:end])
			if !isOld && !isNew {
				t.Fatalf("round %d: the sector at %d is neither as it was synced nor as it was written", round, at)
			}
			block := at / blockBytes * blockBytes
			seen["kept"], seen["lost"] = seen["kept"] || !isOld, seen["lost"] || !isNew
			seen["torn"] = seen["torn"] || !isNew && !bytes.Equal(left[block:at], synced[block:at])
		}
		seen["shorter"] = seen["shorter"] || len(left) < len(now)
		seen["garbage"] = seen["garbage"] || len(slices.Compact(slices.Clone(left[floor:]))) > len(slices.Compact(slices.Concat(now, synced)))+100
		now = left
	}
	for outcome, happened := range seen {
		if !happened {
			t.Errorf("no cut gave the outcome %q", outcome)
		}
	}
}

func TestOnlyGrowthNeedsRoom(t *testing.T) {
	r := newRig(t)
	r.run("make a; make b")
	r.setRoom(blockBytes)
	a, block := r.at("a"), make([]byte, blockBytes)
	testkit.Check(t, errors.Join(a.truncate(1<<30), r.write(a, block, 1<<20), r.write(a, block, 0)))
	if err := r.write(a, block, 2<<20); !errors.Is(err, syscall.ENOSPC) {
		t.Errorf("a write to a hole on a full disk: %v", err)
	}
	r.run("remove b")
	testkit.Check(t, r.write(a, block, 2<<20))
	if r.run("empty a"); r.freeBlocks() != 3 {
		t.Errorf("%d blocks are free", r.freeBlocks())
	}
}
