//go:build external && linux

package integration

// These need a kernel that lets a user make a mount namespace.

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"example.com/seqstream/client"
	"example.com/seqstream/internal/disk"
	"example.com/seqstream/internal/testkit"
)

// smallDisk returns a file system in memory that lasts as long as the test.
func smallDisk(t *testing.T) string {
	at := t.TempDir()
	holder := exec.CommandContext(t.Context(), "unshare", "-Urm", "sh", "-c", `mount -t tmpfs -o size=1500m tmpfs "$0" && echo && exec cat`, at)
	testkit.Must(holder.StdinPipe())(t)
	mounted := bufio.NewReader(testkit.Must(holder.StdoutPipe())(t))
	testkit.Check(t, holder.Start())
	t.Cleanup(func() { _ = holder.Wait() })
	testkit.Must(mounted.ReadByte())(t)
	return fmt.Sprintf("/proc/%d/root%s", holder.Process.Pid, at)
}

// takeAll makes a file of all the free space.
func takeAll(t *testing.T, dir string) (release func()) {
	file := testkit.Must(os.Create(filepath.Join(dir, "ballast")))(t)
	defer file.Close()
	testkit.Check(t, syscall.Fallocate(int(file.Fd()), 0, 0, testkit.Must(disk.Free(dir))(t)))
	return func() { testkit.Check(t, os.Remove(file.Name())) }
}

func TestDiskThatReallyFillsLosesNothing(t *testing.T) {
	c, small := startCluster(t, 1, loadSchema), smallDisk(t)
	n, healthy := c.nodes[0], c.nodes[0].log
	c.signal(1, syscall.SIGTERM)
	testkit.Check(t, n.process.Wait())
	n.args[slices.Index(n.args, n.dir)] = filepath.Join(small, "node")
	run(t, "", "cp", "-a", n.dir, filepath.Join(small, "node"))

	var acks []ack
	for round := range 4 {
		dying := testkit.Transcript(t, "the dying node")
		n.log = dying
		c.resume(1)
		c.settle()
		ctx, cancel := context.WithCancel(t.Context())
		var mu sync.Mutex
		var writers sync.WaitGroup
		before := len(acks)
		for writer := range 8 {
			writers.Go(func() {
				for i := 0; ctx.Err() == nil; i++ {
					key, id := fmt.Sprint("k", i%10), fmt.Sprint(round, "-", writer, "-", i)
					if commit, err := c.Write(ctx, key, rows.Insert(id, client.Fields{"key": key, "pad": strings.Repeat("x", 4<<10)})); err == nil {
						mu.Lock()
						acks = append(acks, ack{commit, []string{key + "/" + id}})
						mu.Unlock()
					}
				}
			})
		}
		testkit.Eventually(t, func() error {
			mu.Lock()
			defer mu.Unlock()
			return map[bool]error{false: errors.New("too few writes")}[len(acks) > before+100<<round]
		})
		// The reserve goes all at once, before the node can see it go.
		c.signal(1, syscall.SIGSTOP)
		testkit.Eventually(t, func() error { return stopped(n.process.Process.Pid) })
		release := takeAll(t, small)
		c.signal(1, syscall.SIGCONT)
		hung := time.AfterFunc(testkit.Patience, func() { _ = n.process.Process.Kill() })
		if err := n.process.Wait(); !hung.Stop() || err == nil {
			t.Error("the node did not stop with a failure")
		}
		cancel()
		writers.Wait()
		t.Logf("after %d writes: %s", len(acks), regexp.MustCompile(`SIGBUS|.{0,80}no space left on device`).FindString(dying.String()))

		// A supervisor tries again while the disk is still full.
		c.resume(1)
		tried := time.AfterFunc(2*time.Second, func() { _ = n.process.Process.Kill() })
		_ = n.process.Wait()
		tried.Stop()
		release()
	}
	n.log = healthy
	c.resume(1)
	c.settle()
	history{acks, c.read()}.check(t)
	for _, a := range acks {
		key, id, _ := strings.Cut(a.keys[0], "/")
		testkit.Must(rows.Get(t.Context(), c.Client, client.Key{ShardKey: key, ID: id}))(t)
	}
}

// stopped reports whether every thread of a process has heeded SIGSTOP.
func stopped(pid int) error {
	threads, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/status", pid))
	for _, thread := range threads {
		if status, _ := os.ReadFile(thread); !strings.Contains(string(status), "(stopped)") {
			return errors.New("a thread still runs")
		}
	}
	return err
}

func TestDiskRunbookRunsAsWritten(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 3*testkit.Patience)
	defer cancel()
	// Whatever the script started ends with its namespace.
	bash, said := exec.CommandContext(ctx, "unshare", "-Urmp", "--kill-child", "bash", "-exc", scriptOf(t, "../docs/disk.md")), testkit.Transcript(t, "the runbook")
	bash.Dir, bash.Stdout, bash.Stderr = t.TempDir(), said, said
	bash.Env = append(os.Environ(), "PATH="+filepath.Dir(binary)+":"+os.Getenv("PATH"))
	testkit.Check(t, bash.Run())
	for _, want := range []string{"the disk of node 1 is nearly full", "so writes resume", `"status":"paid"`} {
		if !strings.Contains(said.String(), want) {
			t.Errorf("nothing said %q", want)
		}
	}
	t.Log(said)
}
