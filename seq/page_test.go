package seq_test

import (
	"fmt"

	"example.com/seqstream/seq"
)

func ExampleWholeCommits() {
	const after, limit = 4, 3
	for _, commits := range [][]seq.Seq{{5, 7, 7}, {7, 7}, {}, {7, 7, 7}} {
		page, err := seq.WholeCommits(commits, after, limit, func(commit seq.Seq) seq.Seq { return commit })
		fmt.Printf("%+v %v\n", page, err)
	}
	// Output:
	// {Rows:[5] Cursor:5 Drained:false} <nil>
	// {Rows:[7 7] Cursor:7 Drained:true} <nil>
	// {Rows:[] Cursor:4 Drained:true} <nil>
	// {Rows:[] Cursor:4 Drained:false} seq: one commit fills the whole page; raise the limit
}
