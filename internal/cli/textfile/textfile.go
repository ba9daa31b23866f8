// Package textfile reads the text files that users write, whichever editor or spreadsheet saved them.
package textfile

import (
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Read returns a file's text in UTF-8, without a byte order mark. A file that begins with such a mark may be UTF-16.
func Read(path string) (text string, err error) {
	data, err := os.ReadFile(path)
	if err == nil {
		text, _, err = transform.String(unicode.BOMOverride(unicode.UTF8.NewDecoder()), string(data))
	}
	return text, err
}
