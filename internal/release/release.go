// Package release names the build.
package release

import (
	"runtime/debug"
	"sync"
)

// Version returns the main module's version.
var Version = sync.OnceValue(func() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
})
