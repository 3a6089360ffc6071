package client

import (
	"crypto/rand"
	stdjson "encoding/json"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"

	"example.com/seqstream/internal/document"
	"example.com/seqstream/seq"
)

// marker stands for seq.Pending until data that merely looks like a placeholder
// has been escaped. It is random, so no data can look like it.
var marker = `{"$` + rand.Text() + `":0}`

// encoding/json itself would replace invalid UTF-8 without a word, and could not
// tell seq.Pending from its look-alikes.
var encoding = json.JoinOptions(
	jsonv1.DefaultOptionsV1(),
	json.FormatNilSliceAsNull(false), json.FormatNilMapAsNull(false),
	jsontext.AllowInvalidUTF8(false), jsontext.AllowDuplicateNames(false),
	jsontext.EscapeForHTML(false), jsontext.EscapeForJS(false), jsontext.PreserveRawStrings(false),
	json.WithMarshalers(json.JoinMarshalers(
		json.MarshalFunc(func(t seq.Timestamp) ([]byte, error) {
			if t.IsPending() {
				return []byte(marker), nil
			}
			return t.MarshalJSON()
		}),
		json.MarshalFunc(func(n stdjson.Number) ([]byte, error) { return stdjson.Marshal(n) }),
	)),
)

// encodeValue returns value as the HTTP API takes it.
func encodeValue[T any](value T) (jsontext.Value, error) {
	text, err := json.Marshal(&value, encoding)
	if err != nil {
		return nil, err
	}
	return jsontext.Value(document.Escape(string(text), marker)), nil
}

// encodeDoc also takes out the store's fields, so that a document that was read
// can be written back, and returns its _id.
func encodeDoc[T any](doc T) (_ jsontext.Value, id string, _ error) {
	encoded, err := json.Marshal(&doc, encoding)
	if err != nil {
		return nil, "", err
	}
	text := string(encoded)
	if document.IsObject(text) && strings.Contains(text, `"_`) {
		var own document.Object
		for name, value := range document.Members(text) {
			if name == document.ID && value.Raw[0] == '"' {
				id = value.Str
			} else if !document.IsSystem(name) || name == document.ID && value.Raw != "null" {
				own.Add(name, value.Raw)
			}
		}
		text = own.String()
	}
	return jsontext.Value(document.Escape(text, marker)), id, nil
}
