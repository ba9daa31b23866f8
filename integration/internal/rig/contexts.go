package rig

import (
	"archive/tar"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"io"
	"os"
	"path/filepath"

	"github.com/tidwall/gjson"
)

// A Context is what `shoal context create` has written.
type Context struct {
	*Client
	Host string
	TLS  *tls.Config
	CA   []byte // in DER form
}

// NewContext has the manager issue a context, and returns a client that holds it.
func (m *Manager) NewContext(name string, flags ...string) Context {
	t := m.Member.t
	t.Helper()
	path := filepath.Join(t.TempDir(), "context")
	Shoal(t, append([]string{"context", "create", name, "-H", m.socket(), "-o", path}, flags...)...).Output()
	bundle, err := os.Open(path)
	Check(t, err)
	defer bundle.Close()

	files := map[string][]byte{}
	archive := tar.NewReader(bundle)
	for header, err := archive.Next(); err == nil; header, err = archive.Next() {
		files[filepath.Base(header.Name)], err = io.ReadAll(archive)
		Check(t, err)
	}
	certificate, err := tls.X509KeyPair(files["cert.pem"], files["key.pem"])
	Check(t, err)
	c := Context{Host: gjson.GetBytes(files["meta.json"], "Endpoints.docker.Host").Str}
	c.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}, RootCAs: x509.NewCertPool()}
	c.TLS.RootCAs.AppendCertsFromPEM(files["ca.pem"])
	ca, _ := pem.Decode(files["ca.pem"])
	c.CA = ca.Bytes
	c.Client = Dial(t, c.Host, c.TLS)
	return c
}

// StatusOf makes a request, and hangs up once it has the status. That is 0 if none comes.
func (c *Client) StatusOf(format string, args ...any) int {
	response, err := c.transport.RoundTrip(c.Request(format, args...))
	if err != nil {
		return 0
	}
	defer response.Body.Close()
	if response.ContentLength > 0 { // The connection is used again only if the body has been read.
		_, _ = io.Copy(io.Discard, response.Body)
	}
	return response.StatusCode
}
