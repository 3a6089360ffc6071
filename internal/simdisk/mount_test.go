//go:build external && linux

package simdisk

// These need /dev/fuse, and root or fusermount.

import (
	"bufio"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"example.com/seqstream/internal/disk"
	"example.com/seqstream/internal/testkit"
)

// TestMain also plays the other processes of a test. Each ends by SIGKILL.
func TestMain(m *testing.M) {
	var err error
	switch os.Args[min(1, len(os.Args)-1)] {
	case "map":
		err = writeMapped(os.Args[2])
	case "mount":
		_, err = Mount(os.Args[2], os.Args[3])
	default:
		os.Exit(m.Run())
	}
	fmt.Println(err)
	_, _ = os.Stdin.Read(make([]byte, 1))
}

func writeMapped(path string) error {
	file, err := os.Create(path)
	if err := errors.Join(err, file.Truncate(1<<27), unix.Flock(int(file.Fd()), unix.LOCK_EX), disk.Sync(filepath.Dir(path))); err != nil {
		return err
	}
	mapped, err := unix.Mmap(int(file.Fd()), 0, 1<<27, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return err
	}
	copy(mapped, "synced")
	err = unix.Msync(mapped, unix.MS_SYNC)
	copy(mapped[len("synced"):], " and not")
	return err
}

func play(t *testing.T, args ...string) (kill func()) {
	cmd := exec.CommandContext(t.Context(), os.Args[0], args...)
	testkit.Must(cmd.StdinPipe())(t)
	said := bufio.NewReader(testkit.Must(cmd.StdoutPipe())(t))
	testkit.Check(t, cmd.Start())
	if line, _ := said.ReadString('\n'); line != "<nil>\n" {
		t.Fatal(line)
	}
	return func() { _, _ = cmd.Process.Kill(), cmd.Wait() }
}

func mounted(t *testing.T) (d *Disk, at string) {
	at = t.TempDir()
	d = testkit.Must(Mount(t.TempDir(), at))(t)
	t.Cleanup(func() { testkit.Check(t, errors.Join(d.Close(), unmounted(t, at))) })
	return d, at
}

func unmounted(t *testing.T, at string) error {
	if strings.Contains(string(testkit.Must(os.ReadFile("/proc/self/mounts"))(t)), at) {
		return errors.New("the disk is still mounted")
	}
	return nil
}

func TestMappedPagesOfAKilledProcessAreUnsynced(t *testing.T) {
	d, at := mounted(t)
	path, seen := filepath.Join(at, "mapped"), map[string]int{}
	head := func() string {
		file, text := testkit.Must(os.Open(path))(t), make([]byte, 20)
		defer file.Close()
		testkit.Must(file.Read(text))(t)
		return strings.TrimRight(string(text), "\x00")
	}
	for seed := range uint64(12) {
		if play(t, "map", path)(); head() != "synced and not" {
			t.Fatalf("a kill alone left %q", head())
		}
		loss := testkit.Must(d.CutPower(rand.New(rand.NewPCG(seed, 1))))(t)
		seen[head()], _ = loss.Total()
	}
	if got := fmt.Sprint(seen); got != "map[synced:1 synced and not:0]" {
		t.Errorf("the contents, and the blocks lost with each: %s", got)
	}
}

func TestFullDiskRefusesGrowth(t *testing.T) {
	d, at := mounted(t)
	d.SetRoom(1 << 20)
	testkit.Check(t, disk.Replace(filepath.Join(at, "a"), make([]byte, 1<<19)))
	if free := testkit.Must(disk.Free(at))(t); free != 1<<19 {
		t.Errorf("%d bytes are free", free)
	}
	if err := disk.Replace(filepath.Join(at, "b"), make([]byte, 1<<20)); !errors.Is(err, syscall.ENOSPC) {
		t.Errorf("a write beyond the room: %v", err)
	}
	d.SetRoom(-1)
	testkit.Check(t, disk.Replace(filepath.Join(at, "b"), make([]byte, 1<<20)))
}

func TestDiskInUseIsNotCutButIsClosed(t *testing.T) {
	d, at := mounted(t)
	defer play(t, "map", filepath.Join(at, "mapped"))()
	if _, err := d.CutPower(rand.New(rand.NewPCG(1, 1))); err == nil {
		t.Error("the power was cut under a live process")
	}
	testkit.Check(t, d.Close())
}

func TestMountEndsWithItsProcess(t *testing.T) {
	at := t.TempDir()
	kill := play(t, "mount", t.TempDir(), at)
	if unmounted(t, at) == nil {
		t.Error("nothing was mounted")
	}
	kill()
	testkit.Eventually(t, func() error { return unmounted(t, at) })
}
