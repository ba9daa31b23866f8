// Package archive reads the tar archives that `docker save` writes, as they stream past. It removes the names from
// an archive, and checks by digests that the archive holds the image that was asked for.
package archive

import (
	"archive/tar"
	"bufio"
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
			break
		} else if err != nil {
			return err
		}
		if err := seen.noteFile(header.Name); err != nil {
			return err
		}
		switch path.Base(cleanPath(header.Name)) { // as an engine would read the name
		case "repositories":
		case "manifest.json":
			err = rewriteEntry(out, in, header, func(manifest gjson.Result) string {
				return withoutKey(seen.noteManifest(header.Name, manifest), "RepoTags")
			})
		case "index.json":
			err = rewriteEntry(out, in, header, func(index gjson.Result) string {
				document := rawjson.From(index)
				document.Set("manifests", withoutKey(document.Get("manifests"), "annotations"))
				return document.String()
			})
		default:
			err = copyEntry(out, in, header, chunk, seen)
		}
		if err != nil {
			return err
		}
	}
	if err := out.Close(); err != nil {
		return err
	}
	return buffered.Flush()
}

func copyEntry(out *tar.Writer, in io.Reader, header *tar.Header, chunk []byte, seen *Contents) error {
	if err := out.WriteHeader(header); err != nil {
		return err
	}
	if header.Size > maxDocumentSize {
		_, err := io.CopyBuffer(out, in, chunk)
		return err
	}
	small, err := io.ReadAll(in)
	if err != nil {
		return err
	}
	seen.noteDocument(header.Name, small)
	_, err = out.Write(small)
	return err
}

func rewriteEntry(out *tar.Writer, in io.Reader, header *tar.Header, rewrite func(gjson.Result) string) error {
	if header.Size > maxDocumentSize {
		return fmt.Errorf("%s in the archive has %d bytes, over the limit of %d", header.Name, header.Size, maxDocumentSize)
	}
	original, err := io.ReadAll(in)
	if err != nil {
		return err
	}
	if !rawjson.Valid(original) { // an engine might find names in it that we do not
		return fmt.Errorf("%s in the archive is not JSON", header.Name)
	}
	rewritten := rewrite(gjson.ParseBytes(original))
	header = &tar.Header{Name: header.Name, Mode: header.Mode, Size: int64(len(rewritten))}
	if err := out.WriteHeader(header); err != nil {
		return err
	}
	_, err = io.WriteString(out, rewritten)
	return err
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
