package query

import (
	"github.com/tidwall/gjson"

	"example.com/seqstream/internal/document"
)

// Subject is a row that is asked for its fields. The first few are found by a scan of
// its document. After those it remembers what it has seen, since a table's indexes, or
// a where, may ask for hundreds.
type Subject struct {
	// Row is nil for one that has only nulls.
	*Row
	scans int
	root  *place
}

const maxScans = 8

// place is a value within a document.
type place struct {
	gjson.Result
	members map[string]*place
	// encoded is by whether the field is a timestamp.
	encoded map[bool][]byte
}

// appendValue appends the encoding of one of the user's fields.
func (s *Subject) appendValue(dst []byte, f *Field) []byte {
	if s.scans++; s.scans <= maxScans {
		return f.encode(dst, f.in(s.Doc))
	}
	if s.root == nil {
		s.root = &place{Result: gjson.Result{Raw: s.Doc}}
	}
	p := s.root
	for _, name := range f.path {
		if p = p.member(name); p == nil {
			return append(dst, null)
		}
	}
	if p.encoded == nil {
		p.encoded = make(map[bool][]byte, 1)
	}
	if p.encoded[f.IsTimestamp] == nil {
		p.encoded[f.IsTimestamp] = f.encode(nil, p.Result)
	}
	return append(dst, p.encoded[f.IsTimestamp]...)
}

func (p *place) member(name string) *place {
	if p.members == nil && document.IsObject(p.Raw) {
		p.members = make(map[string]*place)
		for name, value := range document.Members(p.Raw) {
			p.members[name] = &place{Result: value}
		}
	}
	return p.members[name]
}
