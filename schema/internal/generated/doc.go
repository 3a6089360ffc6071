// Package generated is what "schema gen" makes of testdata/shop.yaml. It is here
// so that the compiler checks it, and a test can write and read with it.
package generated

//go:generate sh -c "go run ../../../cmd/seqstream schema gen ../../testdata/shop.yaml --package generated > tables.go"
//go:generate sh -c "go run ../../../cmd/seqstream schema gen ../../testdata/shop.yaml --lang ts > tables.ts"
