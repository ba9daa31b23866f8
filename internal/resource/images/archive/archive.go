package images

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

const (
	archiveBuffer = 256 << 10
	maxIndexSize  = 4 << 20
)

// withoutNames copies an image archive, leaving out the names in it. A node
// could otherwise move any tag on another by what it chose to send. It notes what passes in seen.
func withoutNames(dst io.Writer, src io.Reader, seen *contents) error {
	buffered := bufio.NewWriterSize(dst, archiveBuffer)
	in, out := tar.NewReader(src), tar.NewWriter(buffered)
	chunk := make([]byte, archiveBuffer)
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
		switch path.Base(path.Clean("/" + header.Name)) { // as an engine would read the name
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

func copyEntry(out *tar.Writer, in io.Reader, header *tar.Header, chunk []byte, seen *contents) error {
	if err := out.WriteHeader(header); err != nil {
		return err
	}
	if header.Size > maxIndexSize {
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
	if header.Size > maxIndexSize {
		return fmt.Errorf("%s in the archive has %d bytes, over the limit of %d", header.Name, header.Size, maxIndexSize)
	}
	original, err := io.ReadAll(in)
	if err != nil {
		return err
	}
	if !rawjson.Valid(original) { // there is no telling what names an engine would find in it
		return fmt.Errorf("%s in the archive is not JSON", header.Name)
	}
	rewritten := rewrite(gjson.ParseBytes(original))
	if err := out.WriteHeader(&tar.Header{Name: header.Name, Mode: header.Mode, Size: int64(len(rewritten))}); err != nil {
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
