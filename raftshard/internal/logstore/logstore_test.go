package logstore

import (
	"errors"
	"fmt"
	"path/filepath"
	"sync"
	"testing"

	"github.com/hashicorp/raft"

	"example.com/seqstream/internal/testkit"
)

func TestGroupsShareAFileAndNothingElse(t *testing.T) {
	path := filepath.Join(t.TempDir(), "raft.db")
	store := open(t, path)
	var writers sync.WaitGroup
	for group := range uint16(4) {
		writers.Go(func() {
			err := store.Log(group).SetUint64([]byte("term"), uint64(group)+10)
			for index := uint64(1); index <= 20; index++ {
				err = errors.Join(err, store.Log(group).StoreLog(&raft.Log{Index: index, Data: fmt.Append(nil, group, index)}))
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
	writers.Wait()
	testkit.Check(t, errors.Join(store.Log(0).DeleteRange(1, 5), store.Log(1).DeleteRange(16, 20), store.Log(2).DeleteRange(1, 20)))

	for range 2 {
		for group, want := range [][2]uint64{{6, 20}, {1, 15}, {0, 0}, {1, 20}} {
			log := store.Log(uint16(group))
			if first, last := log.Bounds(); [2]uint64{first, last} != want || testkit.Must(log.GetUint64([]byte("term")))(t) != uint64(group)+10 {
				t.Errorf("group %d holds %d to %d, want %v", group, first, last, want)
			}
			for index := uint64(1); index <= 21; index++ {
				var entry raft.Log
				err := log.GetLog(index, &entry)
				if held := want[0] <= index && index <= want[1]; held && (entry.Index != index || string(entry.Data) != fmt.Sprint(group, index)) ||
					!held && !errors.Is(err, raft.ErrLogNotFound) {
					t.Errorf("group %d, entry %d: %+v (%v)", group, index, entry, err)
				}
			}
		}
		testkit.Check(t, store.Close())
		store = open(t, path)
	}
	testkit.Check(t, store.Close())
}
