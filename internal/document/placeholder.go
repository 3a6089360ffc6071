package document

import "strings"

// Placeholder stands for the commit timestamp in a written value.
const Placeholder = `{"$commitTs":true}`

const literalPrefix = `{"$literal":`

// Resolve replaces each placeholder in value with stamp, and each
// {"$literal": X} with X.
func Resolve(value, stamp string) string {
	return rewrite(value, func(object string) (string, bool) {
		if object == Placeholder {
			return stamp, true
		}
		return literal(object)
	})
}

// Escape protects data that looks like a placeholder or a literal, so that
// Resolve gives it back. An object equal to marker becomes a real placeholder.
func Escape(value, marker string) string {
	return rewrite(value, func(object string) (string, bool) {
		if object == marker {
			return Placeholder, true
		}
		if _, ok := literal(object); ok || object == Placeholder {
			return literalPrefix + object + "}", true
		}
		return "", false
	})
}

// literal returns X if object is exactly {"$literal": X}.
func literal(object string) (string, bool) {
	if !strings.HasPrefix(object, literalPrefix) {
		return "", false
	}
	inner := Field(object, "$literal").Raw
	return inner, len(literalPrefix)+len(inner)+len("}") == len(object)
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
