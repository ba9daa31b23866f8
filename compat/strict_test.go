package compat

import (
	"bytes"
	"encoding/json"
	"testing"

	"github.com/shoal-cluster/shoal/internal/store/backup"
)

// addUnknownKey calls try once for each object in a decoded JSON value, while that has one more key.
func addUnknownKey(path string, value any, try func(path string)) {
	switch value := value.(type) {
	case []any:
		for _, element := range value {
			addUnknownKey(path+"[]", element, try)
		}
	case map[string]any:
		for key, element := range value {
			addUnknownKey(path+"."+key, element, try)
		}
		value["unknown"] = [][]bool{{true}} // which suits no map's values either
		try(path)
		delete(value, "unknown")
	}
}

func TestUnknownKeyIsRefusedInEveryTable(t *testing.T) {
	eachFixture(t, func(t *testing.T, f fixture) {
		saved, err := backup.Read(bytes.NewReader(readFile(t, f.file(backupFile))))
		must(t, err)
		var state any
		must(t, json.Unmarshal(saved.Store.State, &state))
		addUnknownKey("state", state, func(path string) {
			saved.Store.State, err = json.Marshal(state)
			must(t, err)
			if saved.Store.Check(f.ManagerID) == nil {
				t.Errorf("an unknown key in %s is dropped", path)
			}
		})
	})
}
