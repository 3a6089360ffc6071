// Package schema describes a cluster's tables and event topics. A [Schema]
// comes from a YAML or JSON file, through [Parse], or is written as a Go value.
// The package checks schemas, advises on them and validates documents against
// them; it never talks to a cluster.
package schema
