package document

import "strings"

// SplitPath returns the names in a path such as address.city. A backslash makes
// the next character part of the name.
func SplitPath(path string) (names []string) {
	var name []byte
	for i := 0; i < len(path); i++ {
		switch {
		case path[i] == '.':
			names, name = append(names, string(name)), name[:0]
			continue
		case path[i] == '\\' && i+1 < len(path):
			i++
		}
		name = append(name, path[i])
	}
	return append(names, string(name))
}

var pathEscaper = strings.NewReplacer(`\`, `\\`, ".", `\.`)

// JoinPath undoes SplitPath.
func JoinPath(names ...string) string {
	escaped := make([]string, len(names))
	for i, name := range names {
		escaped[i] = pathEscaper.Replace(name)
	}
	return strings.Join(escaped, ".")
}
