package topic

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"example.com/seqstream/internal/limits"
)

func TestPartitionsAreLimitedInAll(t *testing.T) {
	var edits []Edit
	for i, partitions := range []int32{limits.Partitions - 1, 2, 1} {
		edits = append(edits, Edit{Action: Create, Name: fmt.Sprint("t", i), Partitions: partitions})
	}
	_, results := new(Registry).Edit(edits, 4, func(string) bool { return false })
	if results[0].Code != 0 || results[1].Code != kerr.InvalidPartitions.Code || results[2].Code != 0 {
		t.Errorf("got %+v", results)
	}
}
