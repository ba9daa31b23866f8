package tunnel_test

import (
	"fmt"
	"io"
	"testing"
)

// BenchmarkJoin sends streams of several sizes, each through a tunnel of its own. All allocate the same.
func BenchmarkJoin(b *testing.B) {
	const chunkSize = 64 << 10
	for _, size := range []int{1 << 20, 16 << 20, 256 << 20} {
		b.Run(fmt.Sprintf("%dMiB", size>>20), func(b *testing.B) {
			sent, received := make([]byte, chunkSize), make([]byte, chunkSize)
			b.SetBytes(int64(size))
			b.ReportAllocs()
			for b.Loop() {
				client, clientSide := socketPair(b)
				server, serverSide := socketPair(b)
				done := join(clientSide, serverSide)
				go func() {
					for range size / chunkSize {
						_, _ = server.Write(sent) // a failure shows at the other end
					}
					_ = server.Close()
				}()
				for range size / chunkSize {
					if _, err := io.ReadFull(client, received); err != nil {
						b.Fatal(err)
					}
				}
				_ = client.Close()
				<-done
			}
		})
	}
}
