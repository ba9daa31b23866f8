package rawjson_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

func TestDecodingIsThatOfEncodingJSON(t *testing.T) {
	type document struct {
		Name    string
		Period  time.Duration
		At      time.Time
		Key     []byte
		Pair    [2]int
		Labels  map[string]string
		Enabled *bool
	}
	for _, text := range []string{
		`{"Period":5000000000}`, `{"At":"0001-01-01T00:00:00Z"}`, `{"At":null,"Labels":null,"Enabled":null}`,
		`{"name":"any case"}`, `{"Na_me":"is another key"}`, `{"Name":"first","Name":"last"}`, "{\"Name\":\"\xff\"}",
		`{"Key":"AAE="}`, `{"Key":[0,1]}`, `{"Pair":[1]}`, `{"Pair":[1,2,3]}`,
		`{"Labels":{"a":"1"},"Labels":{"b":"2"}}`, " {}\n",
		``, `{`, `{} {}`, `{"Name":1}`, `{"Novel":` + strings.Repeat("[", 20_000) + strings.Repeat("]", 20_000) + `}`,
	} {
		var got, want document
		err, wantErr := rawjson.Decode([]byte(text), &got), json.Unmarshal([]byte(text), &want)
		if diff := cmp.Diff(want, got); (err == nil) != (wantErr == nil) || err == nil && diff != "" {
			t.Errorf("%.60s: got %v, want %v; (-want +got):\n%s", text, err, wantErr, diff)
		}
		if got, want := rawjson.Valid([]byte(text)), json.Valid([]byte(text)); got != want {
			t.Errorf("%.60s: valid is %t, want %t", text, got, want)
		}
	}
}
