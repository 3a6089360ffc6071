package schema

import (
	"fmt"
	"slices"
)

// Warning is advice about a schema that is valid but may not do what is meant.
type Warning struct {
	Code    string `json:"code"`
	Table   string `json:"table"`
	Message string `json:"message"`
}

// An advisor returns a message, or nothing if the table gives it no cause.
type advisor struct {
	code   string
	advise func(now Table, before *Table) string
}

var advisors = []advisor{
	{"commit_ordered_hard_delete", func(now Table, _ *Table) string {
		if !now.CommitOrdered || now.SoftDelete || now.AppendOnly {
			return ""
		}
		return "a deleted row leaves nothing for a _commitSeq query to find, though topics still carry the delete; " +
			"set softDelete: true, or appendOnly: true if rows are only inserted"
	}},
	{"commit_ordered_existing_rows", func(now Table, before *Table) string {
		if !now.CommitOrdered || before == nil || before.CommitOrdered {
			return ""
		}
		return "rows written before commitOrdered was turned on have no _commitSeq and are in no feed; " +
			`"seqstream republish --missing" gives them one`
	}},
	{"duplicate_index", func(now Table, _ *Table) string {
		names := sortedNames(now.Indexes)
		for _, name := range names {
			twin := slices.IndexFunc(names, func(other string) bool {
				return other != name && slices.Equal(now.Indexes[other].Fields, now.Indexes[name].Fields)
			})
			if twin >= 0 && (!now.Indexes[name].Unique || now.Indexes[names[twin]].Unique) {
				return fmt.Sprintf("index %q has the same fields as %q, and only slows writes; remove it", name, names[twin])
			}
		}
		return ""
	}},
}

// Advise returns the warnings for applying s in place of previous, which is
// the zero Schema if there is none.
func (s Schema) Advise(previous Schema) []Warning {
	var warnings []Warning
	for _, name := range sortedNames(s.Tables) {
		var before *Table
		if table, existed := previous.Tables[name]; existed {
			before = &table
		}
		for _, a := range advisors {
			if message := a.advise(s.Tables[name], before); message != "" {
				warnings = append(warnings, Warning{a.code, name, message})
			}
		}
	}
	return warnings
}
