package document

import (
	"strings"
	"testing"
)

func BenchmarkNormalize(b *testing.B) {
	doc := []byte(`{"key": "k100000", "owner": "o1000000", "lines": [{"sku": 7, "price": 0.99}], "pad": "` + strings.Repeat("x", 168) + `"}`)
	b.SetBytes(int64(len(doc)))
	for b.Loop() {
		if _, err := Normalize(doc); err != nil {
			b.Fatal(err)
		}
	}
}
