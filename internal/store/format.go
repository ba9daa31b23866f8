package store

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"

	"github.com/moby/sys/atomicwriter"

	"github.com/shoal-cluster/shoal/internal/wire/fault"
)

// NewestFormat is the newest format that this Shoal reads and writes. It rises with the
// first new table, command or field after each release.
//
// Whatever is new has a struct tag with the format that brought it, such as `format:"2"`,
// and a new command or field is left out of the JSON while it is empty. Until every manager
// reads that format, the store refuses a command that uses it, and leaves such a table out
// of snapshots and dumps. Decoding is strict, so no released key may be removed or renamed.
const NewestFormat = 2

// formatFile holds the format outside the database, because merely opening the database writes to it.
const formatFile = "format"

// Format returns the newest format that every manager can read. Nothing that needs a
// newer one may be written. It rises once all managers are upgraded, and never falls.
func (t table) Format() (format int) {
	t.read(func(st state) { format = *st.Format })
	return format
}

func checkFormat(format int) error {
	if format > NewestFormat {
		return fmt.Errorf("it is in format %d, and this Shoal reads up to format %d: upgrade Shoal", format, NewestFormat)
	}
	return nil
}

// checkReadable fails if a manager that reads only the given format could not read cmd.
func checkReadable(cmd command, format int) error {
	if needed := formatNeeded(reflect.ValueOf(cmd)); needed > format {
		return fault.Unavailable("this needs format %d of the store, "+
			"and not every manager is known to read more than format %d: "+
			"upgrade, start or remove the managers that `shoal doctor` names", needed, format)
	}
	return nil
}

// formatNeeded returns the newest format among the fields that are set anywhere in value.
func formatNeeded(value reflect.Value) (needed int) {
	switch value.Kind() {
	case reflect.Pointer, reflect.Interface:
		return formatNeeded(value.Elem())
	case reflect.Slice, reflect.Array, reflect.Map:
		for _, element := range value.Seq2() {
			needed = max(needed, formatNeeded(element))
		}
	case reflect.Struct:
		for field, content := range value.Fields() {
			if (field.IsExported() || field.Anonymous) && !isEmpty(content) {
				needed = max(needed, formatOf(field), formatNeeded(content))
			}
		}
	}
	return needed
}

func isEmpty(value reflect.Value) bool {
	return value.IsZero() || (value.Kind() == reflect.Slice || value.Kind() == reflect.Map) && value.Len() == 0
}

// formatOf returns the format that brought a field.
func formatOf(field reflect.StructField) int {
	format, _ := strconv.Atoi(field.Tag.Get("format")) // a field of the first format has no tag
	return max(format, 1)
}

func keyOf(field reflect.StructField) string {
	key, _, _ := strings.Cut(field.Tag.Get("json"), ",")
	return key
}

// encode returns the JSON of the tables that the state's format has.
func (s state) encode() (_ []byte, err error) {
	tables := map[string]json.RawMessage{}
	for field, table := range reflect.ValueOf(s).Fields() {
		if formatOf(field) > *s.Format {
			continue
		}
		if tables[keyOf(field)], err = json.Marshal(table.Interface()); err != nil {
			return nil, err
		}
	}
	return json.Marshal(tables)
}

// decodeStrictly fails on a key that it does not know, where json.Unmarshal would drop what
// a newer Shoal has written. The strictness does not pass through an UnmarshalJSON method,
// so each table that has one must call this again.
func decodeStrictly[T any](data []byte, into *T) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	return decoder.Decode(into)
}

// decodeRows reads a table that is stored as a list.
func decodeRows[Row any](data []byte, put func(Row)) error {
	var rows []Row
	if err := decodeStrictly(data, &rows); err != nil {
		return err
	}
	for _, row := range rows {
		put(row)
	}
	return nil
}

// markFormat records the format in dir, so that an older Shoal refuses to open it. It never lowers the format.
func markFormat(dir string, format int) error {
	if marked, err := readFormat(dir); err != nil || marked >= format {
		return err
	}
	return atomicwriter.WriteFile(filepath.Join(dir, formatFile), fmt.Appendln(nil, format), 0o600)
}

// readFormat returns 0 for a store that does not exist yet, and fails for one that is too new.
func readFormat(dir string) (int, error) {
	path := filepath.Join(dir, formatFile)
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	found, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil || found < 1 {
		return 0, fmt.Errorf("%s is damaged: it should hold a format number, such as %d", path, NewestFormat)
	}
	return found, checkFormat(found)
}
