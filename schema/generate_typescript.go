package schema

import (
	"fmt"
	"regexp"
	"strings"

	"example.com/seqstream/internal/document"
)

const typeScriptPrelude = generatedNote + `
/** Nanoseconds since 1970, in decimal. Compare them as BigInt. */
export type CommitTs = string;

/** Written in place of a CommitTs, this becomes the commit's own. */
export type Placeholder = { $commitTs: true };
`

// GenerateTypeScript returns a module with two types for each table: a document
// as it is written, and as it is read.
//
// An int64 and a number are both a number there, which JSON.parse rounds past 2^53.
func (s Schema) GenerateTypeScript() []byte {
	out, names := []byte(typeScriptPrelude), namer{"CommitTs": true, "Placeholder": true, "Tables": true, "Record": true, "Array": true}
	var tables strings.Builder
	for _, name := range sortedNames(s.Tables) {
		table, read, written := s.Tables[name], names.name(name), names.name(name+" input")
		var system strings.Builder
		for _, field := range table.systemFields() {
			system.WriteString("  " + field.name + field.typeScript + ";\n")
		}
		out = fmt.Appendf(out, "\n/** A document of %s, as it is read. */\nexport interface %s {\n%s%s}\n", name, read, &system, typeScriptMembers(table.Fields, "  ", "CommitTs"))
		out = fmt.Appendf(out, "\n/** A document of %s, as it is written. */\nexport interface %s {\n%s}\n", name, written, typeScriptMembers(table.Fields, "  ", "CommitTs | Placeholder"))
		fmt.Fprintf(&tables, "  %s: %s;\n", typeScriptKey(name), read)
	}
	return fmt.Appendf(out, "\n/** Each table's document. */\nexport interface Tables {\n%s}\n", &tables)
}

var plainKey = regexp.MustCompile(`^[A-Za-z_$][\w$]*$`)

func typeScriptKey(name string) string {
	if plainKey.MatchString(name) {
		return name
	}
	return document.Quote(name)
}

func typeScriptMembers(fields Fields, indent, commitTs string) string {
	if fields == nil {
		return indent + "[field: string]: unknown;\n"
	}
	return join(sortedNames(fields), func(name string) string {
		colon := map[bool]string{false: ": ", true: "?: "}[fields[name].mayBeAbsent()]
		return indent + typeScriptKey(name) + colon + fields[name].typeScript(indent, commitTs) + ";\n"
	}, "")
}

func (t Type) typeScript(indent, commitTs string) string {
	inner := func(member Type) string { return member.typeScript(indent, commitTs) }
	switch t.kind {
	case kindLiteral:
		return t.literal
	case kindOptional:
		return inner(t.inner[0]) + " | null"
	case kindUnion:
		return join(t.inner, inner, " | ")
	case kindArray:
		return "Array<" + inner(t.inner[0]) + ">"
	case kindObject:
		if len(t.fields) == 0 {
			return "Record<string, never>"
		}
		return "{\n" + typeScriptMembers(t.fields, indent+"  ", commitTs) + indent + "}"
	default:
		return map[kind]string{
			kindString: "string", kindBytes: "string", kindInt64: "number", kindNumber: "number",
			kindBool: "boolean", kindNull: "null", kindAny: "unknown", kindCommitTs: commitTs,
		}[t.kind]
	}
}
