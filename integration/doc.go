// Package integration tests the built binary: real processes, real clients and
// real faults, all on loopback.
//
// Tests that need more than Go have the build tag "external". They use kcat,
// Java with Maven, Python, Node.js with npm, and PostgreSQL; .ci/run installs
// what its tests need. The tests fetch the Kafka clients' libraries themselves.
package integration
