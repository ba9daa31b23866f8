package access

import (
	"archive/tar"
	"bytes"
	"crypto"
	"crypto/x509"
	"encoding/pem"

	"github.com/shoal-cluster/shoal/internal/observe/report"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// contextMeta is a context as `docker context export` describes it.
type contextMeta struct {
	Name      string
	Metadata  struct{ Description string }
	Endpoints struct {
		Docker struct {
			Host          string
			SkipTLSVerify bool
		} `json:"docker"`
	}
}

// Bundle returns the file that `docker context import` takes.
func Bundle(issued report.IssuedContext, key crypto.PrivateKey) ([]byte, error) {
	meta := contextMeta{Name: issued.Name}
	meta.Metadata.Description = "Shoal cluster"
	if issued.ReadOnly {
		meta.Metadata.Description += ", read-only"
	}
	meta.Endpoints.Docker.Host = "tcp://" + issued.Address
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, err
	}

	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for _, file := range []struct {
		name string
		data []byte
	}{
		{"meta.json", []byte(rawjson.Encode(meta))},
		{"tls/docker/ca.pem", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: issued.CA})},
		{"tls/docker/cert.pem", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: issued.Certificate})},
		{"tls/docker/key.pem", pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})},
	} {
		header := &tar.Header{Name: file.name, Mode: 0o600, Size: int64(len(file.data)), ModTime: issued.Issued}
		if err := w.WriteHeader(header); err != nil {
			return nil, err
		}
		if _, err := w.Write(file.data); err != nil {
			return nil, err
		}
	}
	err = w.Close()
	return archive.Bytes(), err
}
