package schema

import (
	"fmt"
	"go/format"
	"go/token"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// GenerateGo returns a Go file of package pkg with a struct for each table's
// documents, and a client.Table constant to read and write them with.
//
// A number is a json.Number, which keeps every digit. An optional field is a
// pointer, and a union of unlike types is an interface value.
func (s Schema) GenerateGo(pkg string) ([]byte, error) {
	if !token.IsIdentifier(pkg) {
		return nil, fmt.Errorf("%q is not the name of a Go package", pkg)
	}
	g := goWriter{types: namer{}, imports: make(map[string]bool)}
	for _, name := range sortedNames(s.Tables) {
		g.table(name, s.Tables[name])
	}
	for _, name := range sortedNames(s.Events) {
		constant := g.types.name(name + " topic")
		g.body = fmt.Appendf(g.body, "\n// %s is an event topic.\nconst %s = %q\n", constant, constant, name)
	}
	if err := g.err(); err != nil {
		return nil, err
	}
	imports := ""
	for _, importPath := range sortedNames(g.imports) {
		imports += strconv.Quote(importPath) + "\n"
	}
	if imports != "" {
		imports = "import (\n" + strings.Replace(imports, "json\"\n", "json\"\n\n", 1) + ")\n"
	}
	return format.Source(fmt.Appendf(nil, "%s\npackage %s\n\n%s%s", generatedNote, pkg, imports, g.body))
}

type goWriter struct {
	problems
	types   namer
	imports map[string]bool
	body    []byte
}

// use notes the package of a qualified name.
func (g *goWriter) use(name string) string {
	packages := map[string]string{"json": "encoding/json", "seq": "example.com/seqstream/seq", "client": "example.com/seqstream/client"}
	if pkg, _, qualified := strings.Cut(name, "."); qualified {
		g.imports[packages[pkg]] = true
	}
	return name
}

func (g *goWriter) table(name string, t Table) {
	typeName, constant := g.types.name(name), g.types.name(name+" table")
	g.body = fmt.Appendf(g.body, "\n// %s reads and writes the table %s.\nconst %s = %s[%s](%q)\n", constant, name, constant, g.use("client.Table"), typeName, name)
	if t.Fields == nil {
		g.body = fmt.Appendf(g.body, "\n// %s is any object.\ntype %s = client.Fields\n", typeName, typeName)
		return
	}
	members, system := namer{}, ""
	for _, field := range t.systemFields() {
		members[field.goName] = true
		system += fmt.Sprintf("%s %s `json:\"%s,omitempty\"`\n", field.goName, g.use(field.goType), field.name)
	}
	g.structure(path{"tables", name, "fields"}, typeName, "a document of "+name, system+"\n", members, t.Fields)
}

func (g *goWriter) structure(where path, name, what, lines string, members namer, fields Fields) {
	at := len(g.body) // before the types that it needs
	for _, field := range sortedNames(fields) {
		if strings.ContainsFunc(field, func(r rune) bool {
			return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("!#$%&()*+-./:;<=>?@[]^_{|}~ ", r)
		}) {
			g.add(where.at(field), "a Go struct tag cannot hold this name")
		}
		member, tag := members.name(field), field
		if fields[field].mayBeAbsent() {
			tag += ",omitzero"
		} else if field == "-" {
			tag += ","
		}
		lines += fmt.Sprintf("%s %s `json:%q`\n", member, g.goType(where.at(field), name+member, fields[field]), tag)
	}
	g.body = slices.Insert(g.body, at, fmt.Appendf(nil, "\n// %s is %s.\ntype %s struct {\n%s}\n", name, what, name, lines)...)
}

var goTypes = map[kind]string{
	kindString: "string", kindLiteral: "string", kindInt64: "int64", kindNumber: "json.Number", kindBool: "bool", kindBytes: "[]byte", kindCommitTs: "seq.Timestamp",
}

func (g *goWriter) goType(where path, name string, t Type) string {
	all := t.alternatives(nil)
	values := slices.DeleteFunc(slices.Clone(all), func(member *Type) bool { return member.valueKind() == kindNull })
	pointer := ""
	if t.mayBeAbsent() || len(values) < len(all) {
		pointer = "*"
	}
	switch {
	case len(values) == 1 && values[0].kind == kindArray:
		return pointer + "[]" + g.goType(where, name+"Item", values[0].inner[0])
	case len(values) == 1 && values[0].kind == kindObject:
		name = g.types.name(name)
		g.structure(where, name, "an object within a document", "", namer{}, values[0].fields)
		return pointer + name
	case len(values) == 0 || slices.ContainsFunc(values, func(member *Type) bool {
		return goTypes[member.valueKind()] == "" || goTypes[member.valueKind()] != goTypes[values[0].valueKind()]
	}):
		return "any"
	}
	return pointer + g.use(goTypes[values[0].valueKind()])
}
