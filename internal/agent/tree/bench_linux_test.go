package tree

import (
	"fmt"
	"io"
	"os"
	"testing"

	"golang.org/x/sync/errgroup"
)

func BenchmarkLargeFile(b *testing.B) {
	dir, piece := b.TempDir(), noise(1<<20)
	for i := range int64(1024) {
		must(b, writeAt(dir+"/file", piece, i<<20))
	}
	benchmark(b, dir)
}

func BenchmarkSmallFiles(b *testing.B) {
	dir, contents := b.TempDir(), noise(1024)
	for i := range 100_000 {
		folder := fmt.Sprintf("%s/%d", dir, i/100)
		must(b, os.MkdirAll(folder, 0o755), write(fmt.Sprintf("%s/%d", folder, i), contents))
	}
	benchmark(b, dir)
}

func benchmark(b *testing.B, source string) {
	must(b, Flush(source))
	b.Run("Summarize", func(b *testing.B) {
		for b.Loop() {
			summarize(b, source)
		}
	})
	b.Run("Copy", func(b *testing.B) {
		b.SetBytes(summarize(b, source).Bytes)
		for b.Loop() {
			r, w := io.Pipe()
			var sending errgroup.Group
			sending.Go(func() error {
				_, err := Send(b.Context(), source, w)
				return w.CloseWithError(err)
			})
			must(b, Receive(b.Context(), b.TempDir(), r), r.Close(), sending.Wait())
		}
	})
}
