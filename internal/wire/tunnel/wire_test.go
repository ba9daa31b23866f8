package tunnel

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/shoal-cluster/shoal/internal/store/identity"
)

// countingConn counts the calls that would be system calls.
type countingConn struct {
	net.Conn
	reads, writes atomic.Int32
}

func (c *countingConn) Read(p []byte) (int, error) {
	c.reads.Add(1)
	return c.Conn.Read(p)
}

func (c *countingConn) Write(p []byte) (int, error) {
	c.writes.Add(1)
	return c.Conn.Write(p)
}

func TestBatchMovesBulkInFewCallsAndHoldsNothingBack(t *testing.T) {
	cert, err := identity.NodeCertificate(ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)))
	if err != nil {
		t.Fatal(err)
	}
	near, far := net.Pipe()
	defer near.Close()
	sending, receiving := &countingConn{Conn: near}, &countingConn{Conn: far}
	sender := Batch(tls.Client(Wire(sending), &tls.Config{InsecureSkipVerify: true}))
	config := &tls.Config{Certificates: []tls.Certificate{cert}, SessionTicketsDisabled: true}
	receiver := Batch(tls.Server(Wire(receiving), config))

	const records = 256
	// Each message must arrive with no other behind it to push it through.
	for _, size := range []int{1, recordSize, recordSize + 1, bulkSize, 1, records * recordSize} {
		sending.writes.Store(0)
		receiving.reads.Store(0)
		sent, got := make([]byte, size), make([]byte, size)
		rand.Read(sent)
		var writer sync.WaitGroup
		writer.Go(func() {
			if n, err := sender.Write(sent); n != size || err != nil {
				t.Errorf("wrote %d of %d bytes: %v", n, size, err)
			}
		})
		if _, err := io.ReadFull(receiver, got); err != nil || !bytes.Equal(got, sent) {
			t.Fatalf("%d bytes did not arrive as sent: %v", size, err)
		}
		writer.Wait()
	}
	if writes, reads := sending.writes.Load(), receiving.reads.Load(); max(writes, reads) > records/10 {
		t.Errorf("%d records took %d writes and %d reads", records, writes, reads)
	}
}
