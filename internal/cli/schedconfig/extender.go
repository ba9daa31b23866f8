package schedconfig

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/shoal-cluster/shoal/scheduler/extender"
)

// extenderEntry has the keys of an extender in the configuration of Kubernetes' scheduler.
type extenderEntry struct {
	URLPrefix        string         `yaml:"urlPrefix"`
	FilterVerb       string         `yaml:"filterVerb"`
	PrioritizeVerb   string         `yaml:"prioritizeVerb"`
	BindVerb         string         `yaml:"bindVerb"`
	PreemptVerb      string         `yaml:"preemptVerb"`
	Weight           yaml.Node      `yaml:"weight"`
	HTTPTimeout      *time.Duration `yaml:"httpTimeout"`
	Ignorable        bool           `yaml:"ignorable"`
	NodeCacheCapable bool           `yaml:"nodeCacheCapable"`
	ManagedResources []resource     `yaml:"managedResources"`
	EnableHTTPS      bool           `yaml:"enableHTTPS"`
	TLSConfig        tlsConfig      `yaml:"tlsConfig"`
}

type resource struct {
	Name    string `yaml:"name"`
	Ignored bool   `yaml:"ignoredByScheduler"`
}

// resourceNames are all that a container can ask for. An extender that managed any other would never be called.
var resourceNames = []string{"cpu", "memory", "nvidia.com/gpu"}

// convert makes the checks that the scheduler does not make itself. earlier are the extenders above x in the file.
func (x extenderEntry) convert(dir string, earlier []extender.Config) (e extender.Config, err error) {
	e = extender.Config{
		URLPrefix: x.URLPrefix, FilterVerb: x.FilterVerb, PrioritizeVerb: x.PrioritizeVerb,
		Ignorable: x.Ignorable, NodeCacheCapable: x.NodeCacheCapable,
	}
	if x.HTTPTimeout != nil {
		e.HTTPTimeout = *x.HTTPTimeout
	}
	sameCalls := func(other extender.Config) bool {
		return other.URLPrefix == e.URLPrefix && other.FilterVerb == e.FilterVerb && other.PrioritizeVerb == e.PrioritizeVerb
	}
	switch e.Weight, err = parseWeight(x.Weight); {
	case err != nil:
		return e, err
	case e.Weight == 0: // 0 turns a priority off, but the scheduler would take it for 1 here
		return e, errors.New("weight is 0: want a positive number; to do without the scores, remove prioritizeVerb")
	case x.HTTPTimeout != nil && e.HTTPTimeout <= 0:
		return e, fmt.Errorf("httpTimeout is %s: want a positive duration such as 5s or 500ms", e.HTTPTimeout)
	case x.BindVerb != "" || x.PreemptVerb != "":
		return e, errors.New("Shoal does not call bindVerb or preemptVerb, only filterVerb and prioritizeVerb: remove it")
	case x.EnableHTTPS && !strings.HasPrefix(strings.ToLower(e.URLPrefix), "https://"):
		return e, errors.New("enableHTTPS is true, but urlPrefix does not start with https://: change one of them")
	case slices.ContainsFunc(earlier, sameCalls):
		return e, errors.New("an extender with this urlPrefix and these verbs is given twice")
	}
	for _, r := range x.ManagedResources {
		switch {
		case !slices.Contains(resourceNames, r.Name):
			return e, fmt.Errorf("unknown resource %q: choose among %s", r.Name, strings.Join(resourceNames, ", "))
		case slices.Contains(e.ManagedResources, r.Name):
			return e, fmt.Errorf("resource %s is given twice", r.Name)
		case r.Ignored:
			return e, fmt.Errorf("Shoal always checks that a node has enough %s: remove ignoredByScheduler", r.Name)
		}
		e.ManagedResources = append(e.ManagedResources, r.Name)
	}
	e.TLS, err = x.TLSConfig.convert(dir)
	return e, err
}

type tlsConfig struct {
	Insecure   bool   `yaml:"insecure"`
	ServerName string `yaml:"serverName"`
	CAFile     string `yaml:"caFile"`
	CAData     string `yaml:"caData"`
	CertFile   string `yaml:"certFile"`
	CertData   string `yaml:"certData"`
	KeyFile    string `yaml:"keyFile"`
	KeyData    string `yaml:"keyData"`
}

// convert returns nil if c sets nothing. Unlike in Kubernetes, only "insecure" turns verification off:
// without a CA, the system's authorities are trusted.
func (c tlsConfig) convert(dir string) (*tls.Config, error) {
	ca, caErr := readPEM(dir, "ca", c.CAFile, c.CAData)
	cert, certErr := readPEM(dir, "cert", c.CertFile, c.CertData)
	key, keyErr := readPEM(dir, "key", c.KeyFile, c.KeyData)
	if err := cmp.Or(caErr, certErr, keyErr); err != nil || c == (tlsConfig{}) {
		return nil, err
	}
	config := &tls.Config{InsecureSkipVerify: c.Insecure, ServerName: c.ServerName}
	if ca != nil {
		if c.Insecure {
			return nil, errors.New("caFile or caData would not be used, since insecure is true: remove one of them")
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(ca) {
			return nil, errors.New("caFile or caData holds no PEM certificate")
		}
	}
	if cert != nil || key != nil {
		pair, err := tls.X509KeyPair(cert, key)
		if err != nil {
			return nil, fmt.Errorf("want certFile or certData, and its key in keyFile or keyData: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

// readPEM returns a certificate or a key that is given either as a path or as data, or nil if it is not given.
// kind is how the names of its two fields begin.
func readPEM(dir, kind, path, data string) (pem []byte, err error) {
	const pemStart = "-----BEGIN "
	switch {
	case path != "" && data != "":
		return nil, fmt.Errorf("%[1]sFile and %[1]sData are both given: keep one", kind)
	case strings.Contains(path, pemStart): // the error of a failed read would quote the secret
		return nil, fmt.Errorf("%[1]sFile must name a file: give the PEM itself as %[1]sData", kind)
	case path != "":
		if !filepath.IsAbs(path) {
			path = filepath.Join(dir, path)
		}
		return os.ReadFile(path)
	case strings.Contains(data, pemStart):
		return []byte(data), nil
	case data != "":
		if pem, err = base64.StdEncoding.DecodeString(data); err != nil {
			return nil, fmt.Errorf("%sData must be PEM, as it is or in base64", kind)
		}
	}
	return pem, nil
}
