package monitor

import (
	"io/fs"
	"os"
	"strings"
)

var dataBytes = describe("seqstream_data_bytes", "Disk space that the data directory takes, by part: documents, topics, raft or other.", "part")

// parts gives the start of each part's paths.
var parts = map[string]string{"documents": "store/badger/", "topics": "store/topics/", "raft": "raft.db"}

// Directory measures the node's data directory.
func (m *Monitor) Directory(dir string) {
	sizes := paced(func() map[string]int64 {
		sizes := map[string]int64{"documents": 0, "topics": 0, "raft": 0, "other": 0}
		// Files come and go during the walk, and one that has gone takes no space.
		_ = fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Type().IsRegular() {
				if info, err := entry.Info(); err == nil {
					sizes[partOf(path)] += allocated(info)
				}
			}
			return nil
		})
		return sizes
	})
	m.registry.MustRegister(collector(func(out samples) {
		for part, size := range sizes() {
			out.gauge(dataBytes, float64(size), part)
		}
	}))
}

func partOf(path string) string {
	for part, prefix := range parts {
		if strings.HasPrefix(path, prefix) {
			return part
		}
	}
	return "other"
}
