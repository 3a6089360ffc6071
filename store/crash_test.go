package store

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"example.com/seqstream/internal/fault"
	"example.com/seqstream/internal/testkit"
)

func TestCrashAtEveryPoint(t *testing.T) {
	leader, random := newReplica(t), rand.New(rand.NewPCG(1, 1))
	leader.applySchema(notes)
	log := leader.cleanedTopic()
	var snapshot []byte
	var snapshotAt uint64
	for step := range 40 {
		leader.commit(inserts(fmt.Sprint(step, "-"), 2, 100), randomProduce(random, log), randomProduce(random, log))
		if leader.wait(time.Second); step%5 == 4 {
			leader.clean()
		}
		if step == 25 {
			snapshot, snapshotAt = leader.snapshot(), leader.Durable().Index
		}
	}
	want := leader.digest()

	// catchUp does as Raft would, from wherever the replica is. Part of the log is gone.
	catchUp := func(r *replica) (err error) {
		for next := r.Status().Position.Index; err == nil && next < uint64(len(leader.log)); next = r.Status().Position.Index {
			if snapshotAt-5 < next && next < snapshotAt {
				err = r.Install(bytes.NewReader(snapshot))
			} else if _, err = r.Apply(leader.log[next]); next%16 == 15 {
				err = errors.Join(err, r.Checkpoint())
			}
		}
		return err
	}
	for _, point := range fault.Points {
		if strings.HasPrefix(string(point), "raftlog.") { // its own package tests those
			continue
		}
		t.Run(string(point), func(t *testing.T) {
			r := newReplica(t)
			// The first crash is a kill. The second comes later, if at all, and cuts the power.
			for i, end := range []func(){r.kill, r.cutPower} {
				if testkit.CrashAt(t, point, 2*i, func() { _ = r.Fail(errors.New("crashed")) }, func() error { return catchUp(r) }) {
					end()
					r.open()
				} else if i == 0 {
					t.Fatal("the point was never reached")
				}
			}
			if testkit.Check(t, catchUp(r)); r.digest() != want {
				t.Error("recovery gave another state")
			}
			if got, want := r.segmentFiles(), leader.segmentFiles(); got != want {
				t.Errorf("%d files are left, want %d", got, want)
			}
		})
	}
}

func (r *replica) segmentFiles() int {
	return len(testkit.Must(filepath.Glob(filepath.Join(r.db.shardDir(0), "*", "*", "*")))(r.tb))
}
