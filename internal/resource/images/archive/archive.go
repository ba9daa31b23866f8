// Package archive reads the tar archives that `docker save` writes, as they stream past. It removes the names from
// an archive, and checks by digests that the archive holds the image that was asked for.
package archive

import (
	"archive/tar"
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"path"

	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// BufferSize is the size of the chunks in which an archive is best passed on.
const BufferSize = 256 << 10

// maxDocumentSize bounds the files that are read into memory. Larger ones are taken to be layers.
const maxDocumentSize = 4 << 20

// CopyWithoutNames copies an archive, leaves out the names of its images, and notes its files in seen. If the names
// stayed, the node that sends an archive could move any tag on the node that loads it.
func CopyWithoutNames(dst io.Writer, src io.Reader, seen *Contents) error {
	buffered := bufio.NewWriterSize(dst, BufferSize)
	in, out := tar.NewReader(src), tar.NewWriter(buffered)
	chunk := make([]byte, BufferSize)
	for {
		header, err := in.Next()
		if errors.Is(err, io.EOF) {
			return cmp.Or(out.Close(), buffered.Flush())
		} else if err != nil {
			return err
		}
		if err := copyFile(out, in, header, chunk, seen); err != nil {
			return err
		}
	}
}

// copyFile copies one file of an archive. Three files hold names, and those are rewritten or left out.
func copyFile(out *tar.Writer, in io.Reader, header *tar.Header, chunk []byte, seen *Contents) error {
	if err := seen.noteFile(header.Name); err != nil {
		return err
	}
	var rewrite func(gjson.Result) string
	switch path.Base(cleanPath(header.Name)) { // as an engine would read the name
	case "repositories":
		return nil
	case "manifest.json":
		rewrite = func(list gjson.Result) string { return withoutKey(seen.noteManifest(header.Name, list), "RepoTags") }
	case "index.json":
		rewrite = withoutAnnotations
	}
	if header.Size > maxDocumentSize && rewrite != nil {
		return fmt.Errorf("%s in the archive has %d bytes, over the limit of %d", header.Name, header.Size, maxDocumentSize)
	}
	if header.Size <= maxDocumentSize {
		data, err := io.ReadAll(in)
		switch {
		case err != nil:
			return err
		case rewrite == nil:
			seen.noteDocument(header.Name, data)
		case !rawjson.Valid(data): // an engine might find names in it that we do not
			return fmt.Errorf("%s in the archive is not JSON", header.Name)
		default:
			data = []byte(rewrite(gjson.ParseBytes(data)))
			header = &tar.Header{Name: header.Name, Mode: header.Mode, Size: int64(len(data))}
		}
		in = bytes.NewReader(data)
	}
	if err := out.WriteHeader(header); err != nil {
		return err
	}
	_, err := io.CopyBuffer(out, in, chunk)
	return err
}

// withoutAnnotations encodes an index.json without the annotations of its manifests, which hold their names.
func withoutAnnotations(index gjson.Result) string {
	document := rawjson.From(index)
	document.Set("manifests", withoutKey(document.Get("manifests"), "annotations"))
	return document.String()
}

// withoutKey encodes an array of objects with key deleted from each.
func withoutKey(array gjson.Result, key string) string {
	var encoded []string
	for _, element := range array.Array() {
		object := rawjson.From(element)
		object.Delete(key)
		encoded = append(encoded, object.String())
	}
	return rawjson.Array(encoded)
}
