package store

import (
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/shoal-cluster/shoal/internal/store/raftlog"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
)

// keysPath lists every key that a release may have stored, each after its format.
const keysPath = "testdata/keys.txt"

var release = flag.Bool("release", false, "add the keys of the newest format to "+keysPath)

// storedKey is a field of the state or of a command.
type storedKey struct {
	format int
	// optional is set if it is left out while it is empty, or lies inside a field of its own format.
	optional bool
}

func collectKeys(keys map[string]storedKey, path string, of reflect.Type, outer int) {
	switch of.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		collectKeys(keys, path, of.Elem(), outer)
	case reflect.Struct:
		for field := range of.Fields() {
			format := max(outer, formatOf(field))
			switch key := keyOf(field); {
			case field.Anonymous && key == "":
				collectKeys(keys, path, field.Type, format)
			case field.IsExported() && key != "-":
				if key == "" {
					key = field.Name
				}
				omitted := strings.Contains(field.Tag.Get("json"), ",omit")
				keys[path+"."+key] = storedKey{format, format == outer || path == "state" || omitted}
				collectKeys(keys, path+"."+key, field.Type, format)
			}
		}
	}
}

func TestReleasedKeysStayAndNewOnesHaveTheirFormat(t *testing.T) {
	keys := map[string]storedKey{}
	collectKeys(keys, "state", reflect.TypeFor[state](), 1)
	collectKeys(keys, "command", reflect.TypeFor[command](), 1)
	delete(keys, "command.raiseFormat")
	text, err := os.ReadFile(keysPath)
	must(t, err)

	released := 0
	for line := range strings.Lines(string(text)) {
		var format int
		var path string
		_, err := fmt.Sscan(line, &format, &path)
		must(t, err)
		if keys[path].format != format {
			t.Errorf("%s of format %d is gone or has another format, so what a release has stored cannot be read",
				path, format)
		}
		released = max(released, format)
		delete(keys, path)
	}
	for _, path := range slices.Sorted(maps.Keys(keys)) {
		switch key := keys[path]; {
		case key.format != NewestFormat || key.format <= released && !*release:
			t.Errorf("%s is new, so it needs a format tag above %d, and NewestFormat must be that format", path, released)
		case !key.optional:
			t.Errorf("%s needs omitempty or omitzero, or older managers would be sent it", path)
		}
		text = fmt.Appendln(text, NewestFormat, path)
	}
	if *release && !t.Failed() {
		must(t, os.WriteFile(keysPath, text, 0o644))
	}
}

func TestFormatRisesOnceEveryManagerHasReportedIt(t *testing.T) {
	primary := openFounder(t, t.TempDir())
	if primary.Format() != NewestFormat {
		t.Fatalf("a new store has format %d", primary.Format())
	}
	wantError(t, primary.Managers.HandleReport(t.Context(), "old", Report{Format: 1}), "upgrade Shoal here")

	// From here on it is a store that has just been upgraded, with one manager still to come.
	primary.machine.mu.Lock()
	*primary.machine.state.Format = 1
	primary.machine.mu.Unlock()
	must(t, primary.Managers.HandleReport(t.Context(), "old", Report{Format: 1}))
	must(t, primary.Managers.RaiseFormat(t.Context()))
	must(t, primary.Access.PutGrant(t.Context(), Grant{Serial: "1"}))
	err := primary.Access.PutGrant(t.Context(), Grant{Serial: "1", Suspended: true})
	if wantError(t, err, "needs format 2"); !errors.Is(err, raftlog.ErrNotWritten) {
		t.Errorf("%v does not say that nothing was written", err)
	}
	dump, err := primary.Dump(t.Context())
	must(t, err)
	taken, err := primary.machine.Snapshot()
	must(t, err)
	if dump.Format != 1 || bytes.Contains(dump.State, []byte("restoration")) || !bytes.Equal(taken, dump.State) {
		t.Errorf("at format 1, the dump is of format %d with %s, and the snapshot is %s", dump.Format, dump.State, taken)
	}

	must(t, primary.Managers.HandleReport(t.Context(), "old", Report{Format: NewestFormat}))
	must(t, primary.Managers.RaiseFormat(t.Context()))
	must(t, primary.Access.PutGrant(t.Context(), Grant{Serial: "1", Suspended: true}))
	taken, err = primary.machine.Snapshot()
	must(t, err)
	if json.NewDecoder(bytes.NewReader(taken)).Decode(&struct{}{}) == nil {
		t.Error("a manager of format 1 would accept the snapshot")
	}
}

func TestReplicaMarksItsFolderWithTheFormat(t *testing.T) {
	dir := t.TempDir()
	replica := addVoter(t, openFounder(t, t.TempDir()), dir)
	await.Equal(t, "its format", NewestFormat, replica.Format)
	if marked, err := readFormat(dir); marked != NewestFormat {
		t.Errorf("its folder has format %d (error %v)", marked, err)
	}
}

func TestNewerStateIsRefused(t *testing.T) {
	s := mustOpen(t, t.TempDir())
	wantError(t, appendRaw(t, s, `{"putBuilder":{"client":"ada","node":"a","later":1}}`), "later")
	if s.Raft.Err() == nil || s.Builders.Get("ada") != "" {
		t.Errorf("a command with an unknown field leaves error %v and builders %v", s.Raft.Err(), s.Builders.All())
	}
	for text, want := range map[string]string{
		`{"later":{}}`:                        "later",
		`{"nodes":[{"id":"a","later":true}]}`: "later",
		fmt.Sprintln(NewestFormat+1) + "{}":   "upgrade Shoal",
	} {
		wantError(t, newMachine().Restore([]byte(text)), want)
	}
}
