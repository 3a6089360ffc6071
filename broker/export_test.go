package broker

import (
	"net"
	"time"

	"example.com/seqstream/internal/budget"
)

// SetClock replaces the node's wall clock.
func (c *Config) SetClock(clock func() time.Time) { c.wallClock = clock }

// SetFormat makes the node claim to be of another release.
func (c *Config) SetFormat(format int) { c.format = format }

// SetFreeBytes replaces the reading of the node's disk.
func (c *Config) SetFreeBytes(free func(path string) (int64, error)) { c.freeBytes = free }

// DistrustLoopback makes the node take every address for one that others can reach.
func (c *Config) DistrustLoopback() { c.isLoopback = func(net.IP) bool { return false } }

// SetBudget gives the node pools that the test can fill.
func (c *Config) SetBudget(b *budget.Budget) { c.budget = b }
