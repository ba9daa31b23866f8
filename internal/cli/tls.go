package cli

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/pflag"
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

// load returns the configurations for both directions, which are nil if TLS is off.
func (f *tlsFlags) load() (server, client *tls.Config, err error) {
	switch {
	case !f.enable && !f.verify:
		if f.cert != "" || f.key != "" || f.ca != "" {
			return nil, nil, errors.New("--tlscert, --tlskey and --tlscacert need --tlsverify or --tls")
		}
		return nil, nil, nil
	case f.cert == "" || f.key == "":
		return nil, nil, errors.New("--tls and --tlsverify need --tlscert and --tlskey")
	case f.verify && f.ca == "":
		return nil, nil, errors.New("--tlsverify needs --tlscacert")
	}

	cert, err := tls.LoadX509KeyPair(f.cert, f.key)
	if err != nil {
		return nil, nil, fmt.Errorf("--tlscert %s with --tlskey %s: %w", f.cert, f.key, err)
	}
	server = &tls.Config{
		MinVersion:   tls.VersionTLS12,
		Certificates: []tls.Certificate{cert},
		NextProtos:   []string{"http/1.1"}, // HTTP/2 cannot be hijacked
	}
	client = server.Clone()
	if !f.verify {
		client.InsecureSkipVerify = true
		return server, client, nil
	}

	cas, err := loadCAs(f.ca)
	if err != nil {
		return nil, nil, fmt.Errorf("--tlscacert: %w", err)
	}
	server.ClientAuth, server.ClientCAs, client.RootCAs = tls.RequireAndVerifyClientCert, cas, cas
	return server, client, nil
}

// certificates returns the certificates whose expiry `shoal doctor` warns of, by flag: the
// manager's own, and the CA that expires last. Server is what load returned.
func (f *tlsFlags) certificates(server *tls.Config) map[string]*x509.Certificate {
	if server == nil {
		return nil
	}
	watched := map[string]*x509.Certificate{"--tlscert": server.Certificates[0].Leaf}
	data, _ := os.ReadFile(f.ca) // the flag may be unset, and load has checked a file that is used
	for block, rest := pem.Decode(data); block != nil && f.verify; block, rest = pem.Decode(rest) {
		ca, err := x509.ParseCertificate(block.Bytes)
		if last := watched["--tlscacert"]; err == nil && (last == nil || ca.NotAfter.After(last.NotAfter)) {
			watched["--tlscacert"] = ca
		}
	}
	return watched
}

func loadCAs(path string) (*x509.CertPool, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	cas := x509.NewCertPool()
	if !cas.AppendCertsFromPEM(data) {
		return nil, fmt.Errorf("%s holds no PEM certificate", path)
	}
	return cas, nil
}
