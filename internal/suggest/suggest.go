// Package suggest offers the word that a misspelt one was meant to be.
package suggest

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"

	"example.com/seqstream/internal/limits"
)

// Closest returns a hint that names the known word closest to a misspelt one,
// or nothing if none is close.
func Closest[S ~string](word string, known []S) string {
	// Apply asks too, and each distance costs the product of two lengths.
	const mostSteps = 1 << 20
	steps := 0
	for _, candidate := range known {
		steps += len(word) * len(candidate)
	}
	if len(word) > limits.NameBytes || steps > mostSteps {
		return ""
	}
	length := utf8.RuneCountInString(word)
	hint, best := "", max(2, length/3)+1
	for _, candidate := range known {
		distance := levenshtein.ComputeDistance(strings.ToLower(word), strings.ToLower(string(candidate)))
		if distance < min(best, length) {
			hint, best = fmt.Sprintf("; did you mean %q?", candidate), distance
		}
	}
	return hint
}
