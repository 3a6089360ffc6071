// Package model has only tests. They run random mutations, schema changes,
// queries and transactions against a cluster and against a plain in-memory model,
// which shares no code with the store, and require that the two agree.
package model
