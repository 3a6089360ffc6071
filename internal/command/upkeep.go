package command

import (
	"example.com/seqstream/internal/codec"
	"example.com/seqstream/seq"
)

// Prepare starts a schema change on a shard: from here on its writes must suit
// the new catalog as well as the active one. Attempts are numbered from 1 with
// no gaps, and one that is out of turn is a conflict.
type Prepare struct {
	Attempt uint64
	// Catalog is an encoded catalog.Catalog.
	Catalog string
	// Force allows a change that drops data or that existing rows violate.
	Force bool
}

// Step checks a bounded number of existing rows against the prepared catalog.
// Once there are none left, it gives the shard's verdict, and keeps giving it.
type Step struct{ Attempt uint64 }

// Finish activates the prepared catalog or, given a Failure, rolls it back.
type Finish struct {
	Attempt uint64
	Failure string
}

// Sweep removes a bounded amount of dropped data, and of outcomes that were
// last needed before the given log time.
type Sweep struct{ Before seq.Timestamp }

// Watermark has every later commit take a timestamp above both log time and Floor.
type Watermark struct{ Floor seq.Timestamp }

// Roster replaces the metadata group's account of the nodes and their replicas.
// It is a conflict unless Revision is above the stored one, which must be After.
type Roster struct {
	After, Revision uint64
	Encoded         string
}

// Access replaces the metadata group's users and grants. It is a conflict unless
// Revision follows the stored one.
type Access struct {
	Revision uint64
	Encoded  string
}

// Mark changes nothing. It names a place in the log at which replicas are compared.
type Mark struct{ Token uint64 }

func (*Prepare) tag() tag { return tagPrepare }

func (p *Prepare) write(w *codec.Writer) {
	w.Uint(p.Attempt)
	w.Text(p.Catalog)
	w.Bool(p.Force)
}

func (p *Prepare) read(r *codec.Reader) { p.Attempt, p.Catalog, p.Force = r.Uint(), r.Text(), r.Bool() }

func (*Step) tag() tag                { return tagStep }
func (s *Step) write(w *codec.Writer) { w.Uint(s.Attempt) }
func (s *Step) read(r *codec.Reader)  { s.Attempt = r.Uint() }

func (*Finish) tag() tag { return tagFinish }

func (f *Finish) write(w *codec.Writer) {
	w.Uint(f.Attempt)
	w.Text(f.Failure)
}

func (f *Finish) read(r *codec.Reader) { f.Attempt, f.Failure = r.Uint(), r.Text() }

func (*Sweep) tag() tag                { return tagSweep }
func (s *Sweep) write(w *codec.Writer) { w.Int(int64(s.Before)) }
func (s *Sweep) read(r *codec.Reader)  { s.Before = seq.Timestamp(r.Int()) }

func (*Watermark) tag() tag                { return tagWatermark }
func (m *Watermark) write(w *codec.Writer) { w.Int(int64(m.Floor)) }
func (m *Watermark) read(r *codec.Reader)  { m.Floor = seq.Timestamp(r.Int()) }

func (*Roster) tag() tag { return tagRoster }

func (c *Roster) write(w *codec.Writer) {
	w.Uint(c.After)
	w.Uint(c.Revision)
	w.Text(c.Encoded)
}

func (c *Roster) read(r *codec.Reader) { c.After, c.Revision, c.Encoded = r.Uint(), r.Uint(), r.Text() }

func (*Access) tag() tag { return tagAccess }

func (c *Access) write(w *codec.Writer) {
	w.Uint(c.Revision)
	w.Text(c.Encoded)
}

func (c *Access) read(r *codec.Reader) { c.Revision, c.Encoded = r.Uint(), r.Text() }

func (*Mark) tag() tag                { return tagMark }
func (m *Mark) write(w *codec.Writer) { w.Uint(m.Token) }
func (m *Mark) read(r *codec.Reader)  { m.Token = r.Uint() }
