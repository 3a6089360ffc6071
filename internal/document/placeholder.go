package document

import (
	"strings"

	"example.com/seqstream/seq"
)

// Placeholder stands for the commit timestamp in a written value.
const Placeholder = `{"$commitTs":true}`

const literalPrefix = `{"$literal":`

// Stamp returns a commit timestamp as JSON.
func Stamp(ts seq.Timestamp) string { return `"` + ts.String() + `"` }

// Resolve replaces each placeholder in value with stamp, and each
// {"$literal": X} with X.
func Resolve(value, stamp string) string {
	return rewrite(value, func(object string) (string, bool) {
		if object == Placeholder {
			return stamp, true
		}
		return Unwrap(object)
	})
}

// HasPlaceholder reports whether Resolve would use its stamp.
func HasPlaceholder(value string) bool { return Resolve(value, "0") != Resolve(value, "1") }

// Unresolve undoes Resolve, given a stamp that no other value is equal to.
func Unresolve(value, stamp string) string {
	return strings.ReplaceAll(Escape(value, ""), stamp, Placeholder)
}

// Escape protects data that looks like a placeholder or a literal, so that
// Resolve gives it back. An object equal to marker becomes a real placeholder.
func Escape(value, marker string) string {
	return rewrite(value, func(object string) (string, bool) {
		if object == marker {
			return Placeholder, true
		}
		if _, ok := Unwrap(object); ok || object == Placeholder {
			return Literal(object), true
		}
		return "", false
	})
}

// Literal returns {"$literal": value}.
func Literal(value string) string { return literalPrefix + value + "}" }

// Unwrap returns X if value is exactly {"$literal": X}, and else value.
func Unwrap(value string) (_ string, wrapped bool) {
	if strings.HasPrefix(value, literalPrefix) {
		if inner := Field(value, "$literal").Raw; len(literalPrefix)+len(inner)+len("}") == len(value) {
			return inner, true
		}
	}
	return value, false
}

// rewrite offers replace each object that might be special, outermost first.
func rewrite(value string, replace func(object string) (string, bool)) string {
	if !strings.Contains(value, `{"$`) || value[0] == '"' {
		return value
	}
	if !IsObject(value) {
		var elements []string
		for _, element := range Members(value) {
			elements = append(elements, rewrite(element.Raw, replace))
		}
		return "[" + strings.Join(elements, ",") + "]"
	}
	if replacement, ok := replace(value); ok {
		return replacement
	}
	var out Object
	for name, member := range Members(value) {
		out.Add(name, rewrite(member.Raw, replace))
	}
	return out.String()
}
