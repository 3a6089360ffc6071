package backupfile

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"strconv"

	"github.com/go-json-experiment/json"

	"example.com/seqstream/internal/codec"
	"example.com/seqstream/internal/command"
	"example.com/seqstream/internal/limits"
	"example.com/seqstream/internal/route"
)

// Reader gives a backup's parts in their order.
type Reader struct {
	Manifest
	frames *Decoder
	// kind and payload are what is left of the frame at hand.
	kind    Kind
	payload []byte
	err     error
}

// NewReader reads up to the first shard.
func NewReader(in io.Reader) (*Reader, error) {
	r := &Reader{frames: NewDecoder(in)}
	if err := r.readVersion(); err != nil {
		return nil, err
	}
	r.advance()
	if err := r.takeJSON(KindManifest, &r.Manifest); err != nil {
		return nil, err
	}
	if r.Format > command.Format {
		return nil, fmt.Errorf("the backup holds data of format %d, from a newer release; this one reads %d", r.Format, command.Format)
	}
	if r.Shards < 1 || r.Shards > limits.Shards {
		return nil, r.frames.damaged()
	}
	return r, nil
}

func (r *Reader) readVersion() error {
	start, err := r.frames.in.Peek(len(magic) + 10)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	line, _, whole := bytes.Cut(start, []byte("\n"))
	number, ours := bytes.CutPrefix(line, []byte(magic))
	switch found, _ := strconv.Atoi(string(number)); {
	case len(start) == 0:
		return errors.New("this is no seqstream backup: it is empty")
	case !ours:
		return fmt.Errorf("this is no seqstream backup: it starts with %.16q; if it is compressed or archived, unpack it first", start)
	case found > version:
		return fmt.Errorf("the backup has format %d, from a newer release; this one reads %d", found, version)
	case !whole || string(number) != strconv.Itoa(version):
		return errors.New("the backup is damaged in its first line; was it copied as text?")
	}
	skipped, err := r.frames.in.Discard(len(line) + 1)
	r.frames.offset = int64(skipped)
	return err
}

// advance keeps a failure for whoever looks at the frame.
func (r *Reader) advance() {
	if r.kind, r.payload, r.err = r.frames.Next(); r.err != nil {
		r.kind, r.payload = 0, nil
	}
}

func (r *Reader) misplaced() error { return cmp.Or(r.err, r.frames.damaged()) }

func (r *Reader) takeJSON(kind Kind, into any) error {
	if r.kind != kind || json.Unmarshal(r.payload, into) != nil {
		return r.misplaced()
	}
	r.advance()
	return nil
}

// Each visits every shard, and then checks the end. visit may read the shard's snapshot
// from r, and then its entries.
func (r *Reader) Each(visit func(Shard) error) error {
	for id := route.Meta; id < r.Shards; id++ {
		var s Shard
		if err := r.takeJSON(KindShard, &s); err != nil || s.ID != id {
			return cmp.Or(err, r.frames.damaged())
		}
		if err := visit(s); err != nil {
			return cmp.Or(r.err, err)
		}
		for r.kind == KindSnapshot || r.kind == KindEntry {
			r.advance()
		}
	}
	if r.kind != KindEnd {
		return r.misplaced()
	}
	if _, err := r.frames.in.ReadByte(); !errors.Is(err, io.EOF) {
		return cmp.Or(err, fmt.Errorf("the backup is damaged: it has more after its end, at byte %d", r.frames.offset))
	}
	return nil
}

// Read reads the shard's snapshot.
func (r *Reader) Read(p []byte) (int, error) {
	for r.kind == KindSnapshot && len(r.payload) == 0 {
		r.advance()
	}
	if r.kind != KindSnapshot {
		return 0, cmp.Or(r.err, io.EOF)
	}
	n := copy(p, r.payload)
	r.payload = r.payload[n:]
	return n, nil
}

// Entry returns the shard's next entry.
func (r *Reader) Entry() (Entry, error) {
	if r.kind != KindEntry {
		return Entry{}, r.misplaced()
	}
	in := codec.NewReader(string(r.payload))
	e := Entry{in.Uint(), in.Uint(), in.Bool(), []byte(in.Rest())}
	if in.Finish() != nil {
		return Entry{}, r.misplaced()
	}
	r.advance()
	return e, nil
}

// Contents is what a whole backup has.
type Contents struct {
	Manifest
	Bytes int64 `json:"bytes"`
	// Replicas starts with that of the metadata group.
	Replicas []Shard `json:"replicas"`
}

// Verify checks every byte of a backup.
func Verify(in io.Reader) (Contents, error) {
	r, err := NewReader(in)
	if err != nil {
		return Contents{}, err
	}
	c := Contents{Manifest: r.Manifest}
	err = r.Each(func(s Shard) error {
		c.Replicas = append(c.Replicas, s)
		_, err := io.Copy(io.Discard, r)
		for i := 0; err == nil && i < s.Entries; i++ {
			_, err = r.Entry()
		}
		return err
	})
	c.Bytes = r.frames.offset
	return c, err
}
