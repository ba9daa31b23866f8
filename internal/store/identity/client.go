package identity

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"net"
	"time"
)

// clientUnit is the organizational unit of a client's certificate. No agent accepts it.
const clientUnit = "shoal client"

// Certificate returns the CA's own certificate, which is no secret.
func (a *Authority) Certificate() *x509.Certificate { return a.cert }

// IssueClient certifies the key of an API client until the given time.
func (a *Authority) IssueClient(name string, key crypto.PublicKey, until time.Time) (*x509.Certificate, error) {
	return sign(&x509.Certificate{
		Subject:     pkix.Name{CommonName: name, OrganizationalUnit: []string{clientUnit}},
		NotBefore:   always, // or a manager whose clock is behind would refuse it at first
		NotAfter:    until,
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}, key, a.cert, a.key)
}

// IssueServer returns what a manager shows to API clients that call it by any of the
// hosts. Its key is new, and is meant never to leave memory.
func (a *Authority) IssueServer(hosts []string, now time.Time) (*tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: "Shoal manager"},
		NotBefore:   now.Add(-maxSkew),
		NotAfter:    now.Add(2 * maxSkew),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	for _, host := range hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	leaf, err := sign(template, key.Public(), a.cert, a.key)
	if err != nil {
		return nil, err
	}
	return &tls.Certificate{Certificate: [][]byte{leaf.Raw}, PrivateKey: key, Leaf: leaf}, nil
}
