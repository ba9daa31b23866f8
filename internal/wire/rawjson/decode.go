package rawjson

import (
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	v1 "github.com/go-json-experiment/json/v1"
)

// asEncodingJSON behaves like encoding/json except for the errors. To report those, encoding/json
// reads its input twice.
var asEncodingJSON = json.JoinOptions(v1.DefaultOptionsV1(), v1.ReportErrorsWithLegacySemantics(false))

// Valid reports whether data is one JSON value. Like Decode, it is several times as fast as
// encoding/json, and refuses nesting that would exhaust the stack.
func Valid(data []byte) bool { return jsontext.Value(data).IsValid(asEncodingJSON) }

// Decode decodes one JSON value.
func Decode[T any](data []byte, into *T) error { return json.Unmarshal(data, into, asEncodingJSON) }
