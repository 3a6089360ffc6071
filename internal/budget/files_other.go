//go:build !unix

package budget

import "math"

// Files returns how many files the process may have open.
func Files() int { return math.MaxInt32 }
