package runflags

import (
	"encoding/csv"
	"errors"
	"io"
	"strings"
)

// A field is one KEY=VALUE, or a bare KEY, in an argument such as that of --mount.
type field struct {
	key, value string
	bare       bool
}

// eachField reads an argument as a line of CSV, so that a quoted field can hold commas.
func eachField(text string, take func(field) error) error {
	record, err := csv.NewReader(strings.NewReader(text)).Read()
	if errors.Is(err, io.EOF) {
		return errors.New("it is empty")
	} else if err != nil {
		return err
	}
	for _, entry := range record {
		key, value, hasValue := strings.Cut(entry, "=")
		if err := take(field{key, value, !hasValue}); err != nil {
			return err
		}
	}
	return nil
}

// put adds KEY=VALUE to a map, which may be nil.
func put(m *map[string]string, pair string) {
	if *m == nil {
		*m = map[string]string{}
	}
	key, value, _ := strings.Cut(pair, "=")
	(*m)[key] = value
}
