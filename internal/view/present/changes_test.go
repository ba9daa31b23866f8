package present

import (
	"encoding/json"
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/tidwall/gjson"
)

// randomJSON draws from few keys and values, so that two documents have much in common.
func randomJSON(r *rand.Rand, depth int) string {
	var members []json.RawMessage
	object := map[string]json.RawMessage{}
	for range r.IntN(4) * min(depth, 1) {
		value := json.RawMessage(randomJSON(r, depth-1))
		members, object[[]string{"a", "A", "0", `8"0/tcp`}[r.IntN(4)]] = append(members, value), value
	}
	var encoded []byte
	switch r.IntN(5) {
	case 0:
		return []string{`""`, `"<x>"`, "0", "9007199254740993", "null", "true"}[r.IntN(6)]
	case 1, 2:
		encoded, _ = json.Marshal(members)
	default:
		encoded, _ = json.Marshal(object)
	}
	return string(encoded)
}

func TestThereAndBackChangesNothing(t *testing.T) {
	for seed := range uint64(5000) {
		r := rand.New(rand.NewPCG(seed, 0))
		asked := randomJSON(r, 3)
		var changes Changes
		sent := asked
		for range 1 + r.IntN(3) {
			next := randomJSON(r, 3)
			changes, sent = append(changes, Compare(gjson.Parse(sent), gjson.Parse(next), "at")...), next
		}
		back := ReadChanges(changes.String()).Undo(gjson.Parse(`{"at":` + sent + `}`))
		if !gjson.Valid(back.Raw) || !sameJSON(back.Get("at").Raw, asked) {
			t.Fatalf("seed %d: %s was sent as %s, and came back as %s by %s", seed, asked, sent, back.Raw, changes)
		}
	}
}

func TestUndo(t *testing.T) {
	const shares = `[{"at":["H","Shares"],"asked":2,"sent":512}]`
	const env = `[{"at":["Env","0"],"asked":"a"},{"at":["Env","2"],"asked":"b"}]`
	for _, tc := range []struct{ name, changes, shown, want string }{
		{"a value as it was sent", shares, `{"H":{"Shares":512,"New":1.10}}`, `{"H":{"Shares":2,"New":1.10}}`},
		{"a value that has been updated", shares, `{"H":{"Shares":100}}`, `{"H":{"Shares":100}}`},
		{"a list entry, which lacks the field", shares, `{"H":{}}`, `{"H":{}}`},
		{"entries that were taken out", env, `{"Env":["A","PATH"]}`, `{"Env":["a","A","b","PATH"]}`},
		{"the only entry", `[{"at":["Env","0"],"asked":"a"}]`, `{"Env":null}`, `{"Env":["a"]}`},
		{"a label that is no list of changes", `{"at":1}`, `{"Env":null}`, `{"Env":null}`},
		{"a change without a path", `[{"asked":1,"sent":{}}]`, `{}`, `{}`},
	} {
		if got := ReadChanges(tc.changes).Undo(gjson.Parse(tc.shown)).Raw; got != tc.want {
			t.Errorf("%s: got %s, want %s", tc.name, got, tc.want)
		}
	}
}

// FuzzUndo is for the label of a container that was made directly on an engine.
func FuzzUndo(f *testing.F) {
	f.Add(`[{"at":["a","0"]},{"at":["a","1"],"sent":2},{"at":["b"],"sent":{}},{"at":["c","d"],"asked":null}]`)
	f.Fuzz(func(t *testing.T, listed string) {
		if got := ReadChanges(listed).Undo(gjson.Parse(`{"a":[1,2],"b":{},"c":null}`)); !json.Valid([]byte(got.Raw)) {
			t.Fatalf("got %s", got.Raw)
		}
	})
}

func BenchmarkUndoARangeOfPorts(b *testing.B) {
	asked, sent := map[string][]string{}, map[string][]string{}
	for port := range 10_000 {
		asked[strconv.Itoa(port)], sent[strconv.Itoa(port)] = []string{""}, []string{"20000"}
	}
	parse := func(ports map[string][]string) gjson.Result {
		encoded, _ := json.Marshal(ports)
		return gjson.ParseBytes(encoded)
	}
	changes, shown := Compare(parse(asked), parse(sent)), parse(sent)
	for b.Loop() {
		changes.Undo(shown)
	}
}
