package command

import (
	"strings"
	"testing"
)

func encodeSixtyFour() []byte {
	m := &Mutation{Ops: []Op{{Kind: Insert, Target: "docs", ID: "o1", Doc: benchDoc}}}
	commands := make([][]byte, 64)
	for i := range commands {
		commands[i] = Encode(m)
	}
	return EncodeEntry(1, commands)
}

var benchDoc = `{"pad":"` + strings.Repeat("x", 246) + `"}`

func BenchmarkEncodeEntry(b *testing.B) {
	for b.Loop() {
		b.SetBytes(int64(len(encodeSixtyFour())))
	}
}

func BenchmarkDecodeEntry(b *testing.B) {
	entry := encodeSixtyFour()
	b.SetBytes(int64(len(entry)))
	for b.Loop() {
		if _, err := DecodeEntry(entry); err != nil {
			b.Fatal(err)
		}
	}
}
