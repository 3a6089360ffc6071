package client

import (
	stdjson "encoding/json"
	"errors"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
	"github.com/tidwall/gjson"

	"example.com/seqstream/internal/document"
	"example.com/seqstream/seq"
)

// decoding undoes encoding: only the marker becomes seq.Pending.
var decoding = json.JoinOptions(jsonv1.DefaultOptionsV1(), json.WithUnmarshalers(json.JoinUnmarshalers(
	json.UnmarshalFunc(func(text []byte, into *seq.Timestamp) error {
		switch string(text) {
		case marker:
			*into = seq.Pending
			return nil
		case document.Placeholder:
			return errors.New("the stored value is an object, not a commit timestamp")
		}
		return into.UnmarshalJSON(text)
	}),
	json.UnmarshalFunc(func(text []byte, into *stdjson.Number) error { return stdjson.Unmarshal(text, into) }),
	json.UnmarshalFromFunc(func(in *jsontext.Decoder, into *any) error {
		text, err := in.ReadValue()
		*into = untyped(gjson.Parse(string(text)))
		return err
	}),
)))

func decodeValue[T any](text []byte, into *T) error { return json.Unmarshal(text, into, decoding) }

// untyped is what encoding/json makes of a value, but with its numbers exact.
func untyped(value gjson.Result) any {
	switch {
	case value.Raw == marker:
		return seq.Pending
	case value.Type == gjson.Number:
		return stdjson.Number(value.Raw)
	case value.IsObject():
		members := make(map[string]any)
		for name, member := range document.Members(value.Raw) {
			members[name] = untyped(member)
		}
		return members
	case value.IsArray():
		elements := []any{}
		for _, element := range document.Members(value.Raw) {
			elements = append(elements, untyped(element))
		}
		return elements
	}
	return value.Value()
}
