package api

import (
	"bytes"
	"errors"
	"io"
	"reflect"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"example.com/seqstream/internal/document"
	"example.com/seqstream/internal/limits"
	"example.com/seqstream/internal/suggest"
)

// Decode reads a request body strictly. Its error speaks of JSON, not of Go.
func Decode[T any](body []byte, into *T, options ...json.Options) *Error {
	body = bytes.TrimPrefix(body, []byte("\ufeff"))
	err := json.Unmarshal(body, into, append(options, json.RejectUnknownMembers(true))...)
	if err == nil {
		return nil
	}
	if known, ok := errors.AsType[*Error](err); ok {
		return known
	}
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		if errors.Is(err, io.ErrUnexpectedEOF) {
			return Errorf(Invalid, "the JSON ends early, at byte %d", len(body))
		}
		return Errorf(Invalid, "bad JSON in %s, at byte %d: %v", pathOf(syntax.JSONPointer), syntax.ByteOffset, syntax.Err)
	}
	wrong, ok := errors.AsType[*json.SemanticError](err)
	switch {
	case !ok:
		return Errorf(Invalid, "%v", err)
	case errors.Is(err, json.ErrUnknownName):
		name := wrong.JSONPointer.LastToken()
		return Errorf(Invalid, "%s has the unknown key %.60q%s", pathOf(wrong.JSONPointer.Parent()), name, suggest.Closest(name, keysOf(wrong.GoType)))
	default:
		return Errorf(Invalid, "%s must be %s", pathOf(wrong.JSONPointer), kindOf(wrong.GoType))
	}
}

// pathOf turns /ops/0/doc into ops[0].doc.
func pathOf(pointer jsontext.Pointer) string {
	var path strings.Builder
	for token := range pointer.Tokens() {
		if _, err := strconv.Atoi(token); err == nil {
			path.WriteString("[" + token + "]")
		} else {
			path.WriteString("." + token)
		}
	}
	if path.Len() == 0 {
		return "the top level"
	}
	return document.Describe(strings.TrimPrefix(path.String(), "."))
}

func keysOf(t reflect.Type) (keys []string) {
	if t != nil && t.Kind() == reflect.Struct {
		for field := range t.Fields() {
			key, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			keys = append(keys, key)
		}
	}
	return keys
}

func kindOf(t reflect.Type) string {
	if t == nil {
		return "of another type"
	}
	switch t.Kind() {
	case reflect.String:
		return "a string"
	case reflect.Bool:
		return "true or false"
	case reflect.Float64:
		return "a number"
	case reflect.Slice:
		return "an array"
	case reflect.Struct, reflect.Map:
		return "an object"
	default:
		return "a whole number"
	}
}

// Ops is a mutation's ops.
type Ops []Op

// UnmarshalJSONFrom stops at the limit, since a tiny op decodes to a large one.
func (l *Ops) UnmarshalJSONFrom(in *jsontext.Decoder) error {
	return decodeList(in, (*[]Op)(l), limits.MutationOps, "ops in a mutation")
}

// Mutations is a batch's mutations.
type Mutations []jsontext.Value

// UnmarshalJSONFrom stops at the limit.
func (l *Mutations) UnmarshalJSONFrom(in *jsontext.Decoder) error {
	return decodeList(in, (*[]jsontext.Value)(l), limits.BatchMutations, "mutations in a batch")
}

// Tokens is what a transaction has read.
type Tokens []string

// UnmarshalJSONFrom stops at the limit, which leaves room for those of its scope.
func (l *Tokens) UnmarshalJSONFrom(in *jsontext.Decoder) error {
	return decodeList(in, (*[]string)(l), 2*limits.TransactionEntries, "reads in a transaction")
}

// Fields is the names that an op unsets.
type Fields []string

// UnmarshalJSONFrom stops at the limit.
func (l *Fields) UnmarshalJSONFrom(in *jsontext.Decoder) error {
	return decodeList(in, (*[]string)(l), limits.UnsetFields, "fields in an unset")
}

// Headers is an event's headers.
type Headers map[string]string

// UnmarshalJSONFrom stops once they cannot fit in an event, and leaves the exact
// limit to the node.
func (h *Headers) UnmarshalJSONFrom(in *jsontext.Decoder) error {
	if in.PeekKind() != '{' {
		return json.UnmarshalDecode(in, (*map[string]string)(h))
	}
	*h = Headers{}
	_, err := in.ReadToken()
	for size := 0; err == nil && in.PeekKind() != '}'; {
		if size > limits.EventKeyAndHeaderBytes {
			return Errorf(TooLarge, "an event's key and headers have at most %d bytes", limits.EventKeyAndHeaderBytes)
		}
		var name, value string
		if err = json.UnmarshalDecode(in, &name); err == nil {
			err = json.UnmarshalDecode(in, &value)
		}
		(*h)[name], size = value, size+len(name)+len(value)
	}
	if err == nil {
		_, err = in.ReadToken()
	}
	return err
}

func decodeList[T any](in *jsontext.Decoder, list *[]T, most int, what string) error {
	if in.PeekKind() != '[' {
		return json.UnmarshalDecode(in, list) // null, or the error for anything else
	}
	*list = []T{}
	_, err := in.ReadToken()
	for err == nil && in.PeekKind() != ']' {
		if len(*list) == most {
			return Errorf(TooLarge, "there are more than %d %s; split it", most, what)
		}
		var item T
		*list = append(*list, item)
		err = json.UnmarshalDecode(in, &(*list)[len(*list)-1])
	}
	if err == nil {
		_, err = in.ReadToken()
	}
	return err
}
