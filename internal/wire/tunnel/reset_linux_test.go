package tunnel_test

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"syscall"
	"testing"

	"github.com/shoal-cluster/shoal/internal/wire/tunnel"
)

func TestResettableTellsACutFromAnEnd(t *testing.T) {
	for name, test := range map[string]struct {
		endsInput, whole bool
	}{"cut": {}, "cut after the input": {endsInput: true}, "whole": {whole: true}, "all ended": {true, true}} {
		t.Run(name, func(t *testing.T) {
			pair := unixPair(t)
			client, server := pair[0], tunnel.Resettable(pair[1])
			for _, text := range []string{"a", "request", "b"} {
				_, _ = io.WriteString(client, text)
				got := make([]byte, len(text))
				if _, err := io.ReadFull(server, got); err != nil || string(got) != text {
					t.Fatalf("input = %q, %v; want %q", got, err, text)
				}
			}
			if test.endsInput {
				_ = client.CloseWrite()
				if rest, err := io.ReadAll(server); len(rest) > 0 || err != nil {
					t.Fatalf("further input = %q, %v", rest, err)
				}
			}
			_, _ = io.WriteString(server, "output")
			var want error = syscall.ECONNRESET
			if test.whole {
				want = server.(interface{ CloseWrite() error }).CloseWrite()
			}
			_ = server.Close()
			if got, err := io.ReadAll(client); string(got) != "output" || !errors.Is(err, want) {
				t.Errorf("output = %q, %v; want the error %v", got, err, want)
			}
		})
	}
}

func TestResettableHoldsUpNoUpload(t *testing.T) {
	upload := make([]byte, 1<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(upload)
	pair := unixPair(t)
	_ = pair[0].SetWriteBuffer(16 << 10) // One write that is left unread then takes up too much of it.
	go func() {
		_, _ = pair[0].Write(upload)
		_ = pair[0].CloseWrite()
	}()
	if got, err := io.ReadAll(tunnel.Resettable(pair[1])); err != nil || !bytes.Equal(got, upload) {
		t.Errorf("got %d bytes of %d, or other ones: %v", len(got), len(upload), err)
	}
}
