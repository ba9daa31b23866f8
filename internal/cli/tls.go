package cli

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/pflag"

	"github.com/shoal-cluster/shoal/internal/manager"
)

// tlsFlags work as Classic Swarm's did: one certificate serves API clients and dials engines
// that have no agent. They do not affect the TLS between managers and agents.
type tlsFlags struct {
	enable, verify bool
	cert, key, ca  string
}

func (f *tlsFlags) register(flags *pflag.FlagSet) {
	flags.BoolVar(&f.enable, "tls", false, "use TLS with API clients and agentless engines, verifying nobody")
	flags.BoolVar(&f.verify, "tlsverify", false,
		"use TLS, and verify API clients and agentless engines against --tlscacert")
	flags.StringVar(&f.cert, "tlscert", "", "`file` with the manager's certificate")
	flags.StringVar(&f.key, "tlskey", "", "`file` with the key of --tlscert")
	flags.StringVar(&f.ca, "tlscacert", "", "`file` with the CAs that --tlsverify trusts")
}

// apply sets the TLS of the API's ports and of calls to engines in config, if TLS is on. It also
// lists the certificates whose expiry `shoal doctor` warns of.
func (f *tlsFlags) apply(config *manager.Config) error {
	switch {
	case !f.enable && !f.verify:
		if f.cert != "" || f.key != "" || f.ca != "" {
			return errors.New("--tlscert, --tlskey and --tlscacert need --tlsverify or --tls")
		}
		return nil
	case f.cert == "" || f.key == "":
		return errors.New("--tls and --tlsverify need --tlscert and --tlskey")
	case f.verify && f.ca == "":
		return errors.New("--tlsverify needs --tlscacert")
	}

	cert, err := tls.LoadX509KeyPair(f.cert, f.key)
	if err != nil {
		return fmt.Errorf("--tlscert %s with --tlskey %s: %w", f.cert, f.key, err)
	}
	server := &tls.Config{
		MinVersion:   tls.VersionTLS12,
		Certificates: []tls.Certificate{cert},
		NextProtos:   []string{"http/1.1"}, // HTTP/2 cannot be hijacked
	}
	client := server.Clone()
	config.HostPolicy.TLS, config.Cluster.EngineTLS = server, client
	config.Cluster.Certificates = map[string]*x509.Certificate{"--tlscert": cert.Leaf}
	if !f.verify {
		client.InsecureSkipVerify = true
		return nil
	}

	cas, longestLived, err := loadCAs(f.ca)
	if err != nil {
		return fmt.Errorf("--tlscacert: %w", err)
	}
	server.ClientAuth, server.ClientCAs, client.RootCAs = tls.RequireAndVerifyClientCert, cas, cas
	config.Cluster.Certificates["--tlscacert"] = longestLived
	return nil
}

// loadCAs returns the certificates in a PEM file, and the one among them that expires last.
func loadCAs(path string) (cas *x509.CertPool, longestLived *x509.Certificate, err error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, nil, err
	}
	cas = x509.NewCertPool()
	if !cas.AppendCertsFromPEM(data) {
		return nil, nil, fmt.Errorf("%s holds no PEM certificate", path)
	}
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) { // a pool cannot be listed
		ca, err := x509.ParseCertificate(block.Bytes)
		if err == nil && (longestLived == nil || ca.NotAfter.After(longestLived.NotAfter)) {
			longestLived = ca
		}
	}
	return cas, longestLived, nil
}
