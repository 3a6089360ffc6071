package store

import (
	"strconv"

	"example.com/seqstream/internal/catalog"
	"example.com/seqstream/internal/codec"
	"example.com/seqstream/internal/document"
	"example.com/seqstream/seq"
	"example.com/seqstream/store/internal/kv"
)

// row is a stored document. The zero value is no row at all.
type row struct {
	// doc holds the user's fields only.
	doc           string
	createdMicros int64
	// writtenAt and commit name the mutation that last wrote the row. commit is
	// 0 if the table was not commitOrdered then.
	writtenAt seq.Timestamp
	commit    seq.Seq
	// deletedAt is 0 unless the row is a soft delete's tombstone.
	deletedAt seq.Timestamp
}

func (r row) exists() bool { return r.doc != "" }
func (r row) live() bool   { return r.exists() && r.deletedAt == 0 }

func (r row) encode() string {
	if !r.exists() {
		return ""
	}
	w := make(codec.Writer, 0, 40)
	w.Int(r.createdMicros)
	w.Int(int64(r.writtenAt))
	w.Int(int64(r.commit))
	w.Int(int64(r.deletedAt))
	return string(w) + r.doc
}

func decodeRow(view *kv.View, key, stored string) row {
	if stored == "" {
		return row{}
	}
	in := codec.NewReader(stored)
	r := row{
		createdMicros: in.Int(), writtenAt: seq.Timestamp(in.Int()), commit: seq.Seq(in.Int()),
		deletedAt: seq.Timestamp(in.Int()), doc: in.Rest(),
	}
	view.Fail(key, in.Finish())
	return r
}

func readRow(view *kv.View, key string) row { return decodeRow(view, key, view.Get(key)) }

// render returns the document as users see it: the store's fields, then theirs.
func (r row) render(table *catalog.Table, id string) []byte {
	out := make([]byte, 0, len(r.doc)+len(id)+128)
	out = document.AppendQuoted(append(out, `{"`+document.ID+`":`...), id)
	out = appendMillis(append(out, `,"`+document.CreationTime+`":`...), r.createdMicros)
	if table.CommitOrdered && r.commit != 0 {
		out = strconv.AppendInt(append(out, `,"`+document.CommitSeq+`":`...), int64(r.commit), 10)
	}
	if r.deletedAt != 0 {
		out = strconv.AppendInt(append(out, `,"`+document.DeletedAt+`":"`...), int64(r.deletedAt), 10)
		out = append(out, '"')
	}
	if r.doc != "{}" {
		out = append(out, ',')
	}
	return append(out, r.doc[1:]...)
}

// appendMillis writes microseconds, which are not negative, as milliseconds.
func appendMillis(dst []byte, micros int64) []byte {
	dst = strconv.AppendInt(dst, micros/1000, 10)
	point := len(dst)
	dst = strconv.AppendInt(dst, 1000+micros%1000, 10)
	dst[point] = '.'
	return dst
}
