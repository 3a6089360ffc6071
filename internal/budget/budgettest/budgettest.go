// Package budgettest overloads a pool for tests.
package budgettest

import (
	"math"

	"example.com/seqstream/internal/budget"
)

// Occupy fills a pool, even for small requests, until release.
func Occupy(pool *budget.Pool) (release func()) {
	eldest, rest := pool.Hold("", 0), pool.Hold("", 0)
	eldest.Set(1)
	rest.Set(math.MaxInt32)
	return func() {
		eldest.Release()
		rest.Release()
	}
}
