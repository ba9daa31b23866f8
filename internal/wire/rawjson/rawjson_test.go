package rawjson_test

import (
	"testing"

	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

func parse(t *testing.T, text string) rawjson.Object {
	t.Helper()
	object, err := rawjson.Parse([]byte(text))
	if err != nil {
		t.Fatalf("Parse(%s): %v", text, err)
	}
	return object
}

func TestUntouchedMembersPassThroughByteForByte(t *testing.T) {
	for name, text := range map[string]string{
		"nothing":                `{}`,
		"order":                  `{"z":1,"a":2,"m":3}`,
		"repeated keys":          `{"a":1,"A":2,"a":3}`,
		"numbers beyond a float": `{"a":9007199254740993,"b":123456789012345678901234567890,"c":1e999,"d":1.10,"e":-0}`,
		"escapes":                `{"\u0061\"":"<&>\u00e9\/\\"}`,
		"spaces within a value":  `{"a":{ "b" : [ 1, "}" ] }}`,
		"null and empty":         `{"":null,"a":[],"b":{},"c":""}`,
	} {
		t.Run(name, func(t *testing.T) {
			object := parse(t, text)
			if got := object.String(); got != text {
				t.Errorf("got %s, want %s", got, text)
			}
		})
	}
}

func TestParseTakesOnlyOneWholeObject(t *testing.T) {
	for _, text := range []string{``, `{`, `{"a":1,}`, `{a:1}`, `{} {}`, `{"a":01}`, `null`, `[]`, `"{}"`, `1`} {
		if object, err := rawjson.Parse([]byte(text)); err == nil {
			t.Errorf("Parse(%q) = %s, want an error", text, object.String())
		}
	}
}

func TestParseDoesNotKeepTheCallersBuffer(t *testing.T) {
	buffer := []byte(`{"a":"b"}`)
	object, err := rawjson.Parse(buffer)
	if err != nil {
		t.Fatal(err)
	}
	clear(buffer)
	if got := object.String(); got != `{"a":"b"}` {
		t.Errorf("after the buffer was reused, the object is %q", got)
	}
}

func TestFromAnythingButAnObjectIsEmpty(t *testing.T) {
	for _, text := range []string{``, `null`, `[1,2]`, `"a"`, `7`} {
		if object := rawjson.From(gjson.Parse(text)); object.String() != `{}` {
			t.Errorf("From(%q) = %s, want {}", text, object.String())
		}
	}
}

func TestGet(t *testing.T) {
	for _, tc := range []struct{ name, object, key, want string }{
		{"any case", `{"hostconfig":1}`, "HostConfig", `1`},
		{"the last of repeated keys, even over an exact match", `{"Image":1,"image":2}`, "Image", `2`},
		{"an escaped key", `{"\u0049mage":1}`, "Image", `1`},
		{"a dot is no path", `{"a":{"b":1},"a.b":2}`, "a.b", `2`},
		{"a star is no wildcard", `{"ab":1}`, "a*", ``},
		{"null is not absent", `{"a":null}`, "a", `null`},
		{"spaces between members", " {\n\t\"a\" : 1 ,\n\t\"b\" : 2\n}\n", "b", `2`},
	} {
		t.Run(tc.name, func(t *testing.T) {
			object := parse(t, tc.object)
			if got := object.Get(tc.key).Raw; got != tc.want {
				t.Errorf("Get(%q) of %s = %q, want %q", tc.key, tc.object, got, tc.want)
			}
		})
	}
}

func TestChanges(t *testing.T) {
	set := func(o *rawjson.Object) { o.Set("Key", `0`) }
	remove := func(o *rawjson.Object) { o.Delete("Key") }
	edit := func(o *rawjson.Object) { o.Edit("Inner", set) }
	for _, tc := range []struct {
		name         string
		change       func(*rawjson.Object)
		object, want string
	}{
		{"Set keeps the key's place", set, `{"a":1,"Key":2,"z":3}`, `{"a":1,"Key":0,"z":3}`},
		{"Set puts a new key last", set, `{"z":1}`, `{"z":1,"Key":0}`},
		{"Set leaves no other spelling to override it", set, `{"key":1,"a":2,"KEY":3}`, `{"Key":0,"a":2}`},
		{"Set escapes the key", func(o *rawjson.Object) { o.Set(`a"b`, `0`) }, `{}`, `{"a\"b":0}`},
		{"Delete takes every spelling", remove, `{"key":1,"a":2,"Key":3}`, `{"a":2}`},
		{"Delete of an absent key", remove, `{"a":1}`, `{"a":1}`},
		{
			"Edit keeps the other members", edit,
			`{"Inner":{"n":9007199254740993},"z":1}`, `{"Inner":{"n":9007199254740993,"Key":0},"z":1}`,
		},
		{"Edit makes an absent object", edit, `{}`, `{"Inner":{"Key":0}}`},
		{"Edit replaces null", edit, `{"inner":null}`, `{"Inner":{"Key":0}}`},
	} {
		t.Run(tc.name, func(t *testing.T) {
			object := parse(t, tc.object)
			original := object
			tc.change(&object)
			if got := object.String(); got != tc.want {
				t.Errorf("got %s, want %s", got, tc.want)
			}
			if got := original.String(); got != tc.object {
				t.Errorf("a copy changed from %s to %s", tc.object, got)
			}
		})
	}
}

func TestCopiesGrowApart(t *testing.T) {
	first := parse(t, `{"a":1,"b":2,"c":3}`) // three members leave room for a fourth that both could claim
	second := first
	first.Set("first", `4`)
	second.Set("second", `4`)
	if got, want := first.String(), `{"a":1,"b":2,"c":3,"first":4}`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestArray(t *testing.T) {
	for want, values := range map[string][]string{`[]`: nil, `[1]`: {`1`}, `["a",{}]`: {`"a"`, `{}`}} {
		if got := rawjson.Array(values); got != want {
			t.Errorf("Array(%q) = %s, want %s", values, got, want)
		}
	}
}

func TestStringsEncodesAsEncodeDoes(t *testing.T) {
	for _, values := range []map[string]string{{}, {"b": "1", "a": ""}, {"\"<k>": "line\n\\é\u2028"}} {
		if got, want := rawjson.Strings(values), rawjson.Encode(values); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
