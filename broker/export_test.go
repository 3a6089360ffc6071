package broker

import "time"

// SetClock replaces the node's wall clock.
func (c *Config) SetClock(clock func() time.Time) { c.wallClock = clock }
