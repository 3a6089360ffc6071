package batch

import (
	"strings"
	"testing"
)

func buildHundred(builder *Builder, r *Record) Batch {
	for range 100 {
		builder.Add(r)
	}
	return builder.Finish()
}

var benchRecord = Record{Key: "k1/o1", Value: strings.Repeat("v", 256), Headers: []Header{{"table", "docs"}, {"op", "insert"}}}

func BenchmarkBuild(b *testing.B) {
	var builder Builder
	for b.Loop() {
		b.SetBytes(buildHundred(&builder, &benchRecord).Size())
	}
}

func BenchmarkAccept(b *testing.B) {
	sent := buildHundred(new(Builder), &benchRecord)
	b.SetBytes(sent.Size())
	for b.Loop() {
		if _, err := new(Intake).Accept(sent, false); err != nil {
			b.Fatal(err)
		}
	}
}
