package schema

import (
	"fmt"
	"slices"

	"example.com/seqstream/internal/document"
	"example.com/seqstream/internal/suggest"
)

// Kinds returns the names of the types that a field can have, such as "string",
// "commitTs" or "object". The field is named as in an index or a where: by a path
// such as address.city, in which a backslash escapes a dot.
func (t Table) Kinds(path string) ([]string, error) {
	names := document.SplitPath(path)
	candidates := []*Type{new(Any())}
	if document.IsSystem(names[0]) {
		candidates = []*Type{new(Object(systemTypes))}
	} else if t.Fields != nil {
		candidates = []*Type{new(Object(t.Fields))}
	}
	for i, name := range names {
		parents := candidates
		switch candidates = step(parents, name); {
		case name == "":
			return nil, fmt.Errorf("%.130q is no field; a path is names with dots between them", path)
		case i == 0 && name == document.CommitSeq && !t.CommitOrdered:
			return nil, fmt.Errorf("only a commitOrdered table has %s", name)
		case len(candidates) == 0 && i == 0 && t.Fields[path].kind != "":
			return nil, fmt.Errorf("write the field %.130q as %s, since a dot leads into an object", path, document.JoinPath(path))
		case len(candidates) == 0:
			return nil, fmt.Errorf("there is no field %.130q%s", document.JoinPath(names[:i+1]...), suggest.Closest(name, memberNames(parents)))
		}
	}
	var kinds []string
	for _, candidate := range candidates {
		if k := string(candidate.valueKind()); !slices.Contains(kinds, k) {
			kinds = append(kinds, k)
		}
	}
	return kinds, nil
}

var systemTypes = Fields{document.ID: String(), document.CreationTime: Number(), document.CommitSeq: Int64(), document.DeletedAt: CommitTs()}

// step returns the types that a member of any of these can have.
func step(from []*Type, name string) (to []*Type) {
	for _, t := range from {
		if member, ok := t.fields[name]; ok {
			to = member.alternatives(to)
		} else if t.kind == kindAny {
			to = append(to, t)
		}
	}
	return to
}

func memberNames(of []*Type) []string {
	names := sortedNames(systemTypes)
	for _, t := range of {
		names = append(names, sortedNames(t.fields)...)
	}
	return names
}

// valueKind is the type's kind, or for a literal that of its value. A string
// literal stays one: unlike a string, it may share a union with commitTs.
func (t Type) valueKind() kind {
	if t.kind != kindLiteral {
		return t.kind
	}
	switch {
	case t.literal == "null" || t.literal == "":
		return kindNull
	case t.literal == "true" || t.literal == "false":
		return kindBool
	case t.literal[0] == '"':
		return kindLiteral
	}
	return kindNumber
}
