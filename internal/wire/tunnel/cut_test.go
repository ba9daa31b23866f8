package tunnel

import (
	"crypto/ed25519"
	"crypto/tls"
	"io"
	"net"
	"testing"

	"github.com/shoal-cluster/shoal/internal/store/identity"
)

func TestOnlyTheClosingAlertEndsAnOutput(t *testing.T) {
	cert, err := identity.NodeCertificate(ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)))
	if err != nil {
		t.Fatal(err)
	}
	for _, killed := range []bool{false, true} {
		near, far := net.Pipe()
		go func() {
			server := tls.Server(far, &tls.Config{Certificates: []tls.Certificate{cert}, SessionTicketsDisabled: true})
			_, _ = io.WriteString(server, "output")
			if killed {
				_ = far.Close()
			}
			_ = server.Close()
		}()
		client, clientSide := net.Pipe()
		ends := make(chan bool, 1)
		serverSide := Batch(tls.Client(Wire(near), &tls.Config{InsecureSkipVerify: true}))
		JoinThrough(clientSide, serverSide, io.Discard, func(cut bool) { ends <- cut })
		_ = client.Close()
		if cut := <-ends; cut != killed {
			t.Errorf("killed is %t, and cut is %t", killed, cut)
		}
	}
}
