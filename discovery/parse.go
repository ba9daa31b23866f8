package discovery

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/sirupsen/logrus"
)

// Parse returns the source for engines that listen on TCP and run no agent:
//
//	nodes://10.0.0.1:2375,10.0.0.2:2375
//	10.0.0.[1:9]:2375
//	file:///etc/shoal/engines
//
// A file has an entry a line, and is read again every reload. While it is
// missing or malformed, the error goes to log and the membership stays as it
// was. Errors never repeat a token, even one given here by mistake.
func Parse(url string, reload time.Duration, log logrus.FieldLogger) (Source, error) {
	switch scheme, rest := cutScheme(strings.TrimSpace(url)); {
	case scheme == "" || scheme == "nodes":
		return parseList(rest)
	case scheme != "file":
		return nil, schemeError(scheme)
	case rest == "":
		return nil, errors.New("file:// needs a path, as in file:///etc/shoal/engines")
	case reload <= 0:
		return nil, fmt.Errorf("the time between readings of a file must be positive, not %s", reload)
	default:
		return &file{path: rest, reload: reload, log: orStandard(log)}, nil
	}
}

// Read returns the engines that a URL for [Parse] names now. A missing or malformed file is an error.
func Read(url string) ([]Entry, error) {
	source, err := Parse(url, time.Hour, nil) // only Watch reloads and logs
	if f, ok := source.(*file); ok {
		return f.read()
	}
	entries, _ := source.(nodes)
	return entries, err
}

// cutScheme returns the scheme in lower case, or "" if there is none.
func cutScheme(url string) (scheme, rest string) {
	scheme, rest, found := strings.Cut(url, "://")
	if !found || strings.ContainsAny(scheme, ",:@") {
		return "", url
	}
	return strings.ToLower(scheme), rest
}

// schemeError says what to write in place of a scheme that cannot stand where it does.
func schemeError(scheme string) error {
	switch scheme {
	case "consul", "etcd", "zk", "token":
		return fmt.Errorf("%s:// discovery is not supported, and no outside service is needed: "+
			"run `shoal manage` with no argument and give `shoal join` the gossip:// URL that it prints, "+
			"or name the engines with nodes:// or file://", scheme)
	case "tcp", "http", "https":
		return fmt.Errorf("write an engine as HOST:PORT, without %s://", scheme)
	case "gossip":
		return errors.New("a gossip:// URL is no list of engines: " +
			"give it by itself to `shoal join`, `shoal manage` or `shoal list`")
	case "nodes", "file":
		return fmt.Errorf("%s:// cannot stand inside a list or a file: write each engine as HOST:PORT", scheme)
	}
	return fmt.Errorf("unknown discovery scheme %s: use gossip://, nodes:// or file://", quote(scheme))
}

func orStandard(log logrus.FieldLogger) logrus.FieldLogger {
	return cmp.Or[logrus.FieldLogger](log, logrus.StandardLogger())
}
