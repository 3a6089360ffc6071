package query

import (
	"slices"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/btree"

	"example.com/seqstream/internal/document"
	"example.com/seqstream/internal/limits"
	"example.com/seqstream/seq"
)

// Hit is a row of a result.
type Hit struct {
	Position Position       `json:"position"`
	Doc      jsontext.Value `json:"doc"`
	// Bytes is the size of the user's fields, as a mutation's limit counts it.
	Bytes  int     `json:"bytes"`
	Commit seq.Seq `json:"commit"`
}

// Page keeps the first hits of an order, from hits that come in any order. What
// it keeps is always a prefix of all that it was offered.
type Page struct {
	spec  *Spec
	hits  btree.Map[string, Hit]
	bytes int
	// Held is the size of the hits' documents, system fields included.
	Held int
	// cut is the lowest key that did not fit, and cutCommit that row's commit.
	cut       string
	cutCommit seq.Seq
	// Cutoff is that row's position.
	Cutoff Position
}

// NewPage returns an empty page.
func NewPage(spec *Spec) *Page { return &Page{spec: spec} }

// Admits reports whether a hit with the sort key could still be kept.
func (p *Page) Admits(key string) bool { return p.cut == "" || key < p.cut }

// Add offers a hit, and reports whether it is kept so far.
func (p *Page) Add(key string, hit Hit) bool {
	if !p.Admits(key) {
		return false
	}
	p.hits.Set(key, hit)
	p.Held += len(hit.Doc)
	for p.bytes += hit.Bytes; p.hits.Len() > p.spec.Limit || p.bytes > limits.PageBytes; {
		p.dropLast()
	}
	return p.Admits(key)
}

func (p *Page) dropLast() {
	key, hit, _ := p.hits.PopMax()
	p.Held -= len(hit.Doc)
	p.cut, p.cutCommit, p.Cutoff, p.bytes = key, hit.Commit, hit.Position, p.bytes-hit.Bytes
}

// Merge adds another shard's page. If that has more, nothing after its end is known.
func (p *Page) Merge(hits []Hit, more bool) {
	var key string
	for _, hit := range hits {
		key = p.spec.SortKey(hit.Position)
		p.Add(key, hit)
	}
	if end := key + "\x00"; more && p.Admits(end) {
		for last, _, ok := p.hits.Max(); ok && last >= end; last, _, ok = p.hits.Max() {
			p.dropLast()
		}
		p.cut, p.cutCommit = end, 0
	}
}

// Hits returns the page, and whether any hit comes after it.
func (p *Page) Hits() (hits []Hit, more bool) {
	hits = p.hits.Values()
	// A caller who pages by _commitSeq trusts a short page to hold whole commits.
	byCommit := slices.ContainsFunc(p.spec.Order, func(t Term) bool { return t.Field == document.CommitSeq })
	if byCommit && len(hits) < p.spec.Limit && p.cutCommit != 0 {
		if partial := slices.IndexFunc(hits, func(hit Hit) bool { return hit.Commit == p.cutCommit }); partial > 0 {
			hits = hits[:partial]
		}
	}
	return hits, p.cut != ""
}
