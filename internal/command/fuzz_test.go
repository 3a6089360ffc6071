package command

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"reflect"
	"slices"
	"testing"

	"example.com/seqstream/internal/codec"
	"example.com/seqstream/internal/testkit"
)

func encodeAll(entry Entry) []byte {
	var commands [][]byte
	for _, c := range entry.Commands {
		commands = append(commands, Encode(c))
	}
	return EncodeEntry(entry.Now, commands)
}

func FuzzEntry(f *testing.F) {
	for commands := range slices.Chunk(samples, 2) {
		data := encodeAll(Entry{1e18, commands})
		f.Add(data[:len(data)-crc32.Size])
	}
	f.Add([]byte{entryVersion, 0, 1, 1, byte(tagMutation)})
	f.Fuzz(func(t *testing.T, unsummed []byte) {
		data := binary.BigEndian.AppendUint32(slices.Clip(unsummed), crc32.Checksum(unsummed, castagnoli))
		var entry Entry
		var err error
		// A byte may claim an Op.
		testkit.AllocatesAtMost(t, 256*len(data), func() { entry, err = DecodeEntry(data) })
		if errors.Is(err, codec.ErrMalformed) && len(unsummed) > 0 {
			t.Fatalf("a true checksum gave %v, for which every replica would erase itself", err)
		} else if err != nil {
			return
		}
		if again := testkit.Must(DecodeEntry(encodeAll(entry)))(t); !reflect.DeepEqual(again, entry) {
			t.Fatalf("%+v came back as %+v", entry, again)
		}
		for _, c := range entry.Commands {
			if !IsIn(Format, Encode(c)) {
				t.Fatalf("a %T is in no format", c)
			}
		}
	})
}
