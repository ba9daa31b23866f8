package schedconfig

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"os"
	"path/filepath"
	"strings"
)

// tlsConfig returns nil if v sets nothing. Unlike in Kubernetes, only "insecure" turns
// verification off: without a CA, the system's authorities are trusted.
func tlsConfig(v value) (*tls.Config, error) {
	var config tls.Config
	var ca, cert, key credential
	_, err := v.mapping(fields{
		"insecure":   into(&config.InsecureSkipVerify, boolean),
		"serverName": into(&config.ServerName, text),
		"caFile":     ca.from(pemFile),
		"caData":     ca.from(pemData),
		"certFile":   cert.from(pemFile),
		"certData":   cert.from(pemData),
		"keyFile":    key.from(pemFile),
		"keyData":    key.from(pemData),
	})
	switch {
	case err != nil:
		return nil, err
	case ca.given() && config.InsecureSkipVerify:
		return nil, ca.errorf("%s would not be used, since insecure is true: remove one of them", ca.name)
	case cert.given() && !key.given():
		return nil, cert.errorf("%s needs keyFile or keyData", cert.name)
	case key.given() && !cert.given():
		return nil, key.errorf("%s needs certFile or certData", key.name)
	case !ca.given() && !cert.given() && !config.InsecureSkipVerify && config.ServerName == "":
		return nil, nil
	}
	if ca.given() {
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(ca.pem) {
			return nil, ca.errorf("%s holds no PEM certificate", ca.name)
		}
	}
	if cert.given() {
		pair, err := tls.X509KeyPair(cert.pem, key.pem)
		if err != nil {
			return nil, cert.errorf("%s and %s: %w", cert.name, key.name, err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return &config, nil
}

// A credential is a certificate or a key, which either of two fields can give.
type credential struct {
	value
	pem []byte
}

func (c *credential) given() bool { return c.Node != nil }

func (c *credential) from(read func(value, string) ([]byte, error)) func(value) error {
	return func(v value) error {
		s, err := text(v)
		switch {
		case s == "":
			return err
		case c.given():
			return v.errorf("%s and %s are both given: keep one", c.name, v.name)
		}
		c.value = v
		c.pem, err = read(v, s)
		return err
	}
}

func pemFile(v value, path string) ([]byte, error) {
	if isPEM(path) { // the error of a failed read would quote it
		return nil, v.errorf("%s must name a file: give the PEM itself as %sData", v.name, strings.TrimSuffix(v.name, "File"))
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(filepath.Dir(v.file), path)
	}
	pem, err := os.ReadFile(path)
	if err != nil {
		return nil, v.errorf("%s: %w", v.name, err)
	}
	return pem, nil
}

func pemData(v value, data string) ([]byte, error) {
	if isPEM(data) {
		return []byte(data), nil
	}
	pem, err := base64.StdEncoding.DecodeString(data)
	if err != nil {
		return nil, v.errorf("%s must be PEM, as it is or in base64", v.name)
	}
	return pem, nil
}

func isPEM(s string) bool { return strings.Contains(s, "-----BEGIN ") }
