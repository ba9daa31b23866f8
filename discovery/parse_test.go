package discovery

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
)

const token = "c2VjcmV0LXNlY3JldC1zZWNyZXQtc2VjcmV0_-"

// addrs writes each set as its addresses, with spaces between.
func addrs(sets [][]Entry) []string {
	var lines []string
	for _, set := range sets {
		var line []string
		for _, entry := range set {
			line = append(line, entry.Addr)
		}
		lines = append(lines, strings.Join(line, " "))
	}
	return lines
}

func TestParseList(t *testing.T) {
	for url, want := range map[string]string{
		"nodes://b:2375,a:2375":      "b:2375 a:2375",
		"b:2375 , a:2375, ,":         "b:2375 a:2375",
		"NODES://a:1,A:01,a:[1:2]":   "a:1 a:2",
		"10.0.0.[9:11]:2375":         "10.0.0.9:2375 10.0.0.10:2375 10.0.0.11:2375",
		"web[08:10].lan:1":           "web08.lan:1 web09.lan:1 web10.lan:1",
		"h:[2:3]375":                 "h:2375 h:3375",
		"h[5:5]:1":                   "h5:1",
		"[fd00:0::1]:1,[fd00::1]:1":  "[fd00::1]:1",
		"nodes://[fd00::[1:2]]:2375": "[fd00::1]:2375 [fd00::2]:2375",
	} {
		t.Run(url, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				source, err := Parse(url, 0, nil)
				must(t, err)
				w := watch(t, source)
				advance(time.Hour)
				if diff := cmp.Diff([]string{want}, addrs(w.updates())); diff != "" {
					t.Errorf("updates (-want +got):\n%s", diff)
				}
			})
		})
	}
}

func TestParseErrors(t *testing.T) {
	for url, want := range map[string]string{
		"":                             "empty",
		"nodes://,":                    "empty",
		"a:1,b":                        `"b": write it as HOST:PORT`,
		"fd00::1:2375":                 "brackets",
		"a:0":                          "1 to 65535",
		"a:65536":                      "1 to 65535",
		":2375":                        "neither",
		"a b:1":                        "neither",
		"10.0.0.[250:260]:1":           "neither",
		"h[3:1]:1":                     "write [1:3]",
		"h[1:2]:[1:2]":                 "only one range",
		"h[0:65536]:1":                 "too large",
		"h[1:99999999999999999999]:1":  "too large",
		"g[1:40000]:1,h[1:40000]:1":    "limit of 65536",
		"file://":                      "needs a path",
		"consul://h/path":              "gossip://",
		"etcd://h1,h2/path":            "gossip://",
		"zk://h1,h2/path":              "gossip://",
		"tcp://a:1":                    "without tcp://",
		"a:1,tcp://b:1":                "without tcp://",
		"nodes://tcp://a:1":            "without tcp://",
		"a:1,file:///x":                "inside a list",
		"ftp://a":                      `unknown discovery scheme "ftp"`,
		"token://" + token:             "shoal manage",
		"gossip://" + token + "@h":     "shoal join",
		"a:1,gossip://" + token + "@h": "shoal join",
		"gosip://" + token + "@h":      "unknown discovery scheme",
		"gossip:/" + token + "@h:7950": "begin it with gossip://",
		token:                          "HOST:PORT",
	} {
		t.Run(url, func(t *testing.T) {
			_, err := Parse(url, time.Second, nil)
			wantError(t, err, want)
			if strings.Contains(err.Error(), token[:8]) {
				t.Errorf("the token is in %q", err)
			}
		})
	}
	_, err := Parse("file://engines", 0, nil)
	wantError(t, err, "must be positive")
}

func TestGossipURL(t *testing.T) {
	for hosts, want := range map[string][]string{
		"10.0.0.1":                      {"10.0.0.1:7950"},
		"m1.lan:8000, M2,m2:7950/\n":    {"m1.lan:8000", "m2:7950"},
		"[fd00::1]:1,[fd00::2],fd00::3": {"[fd00::1]:1", "[fd00::2]:7950", "[fd00::3]:7950"},
	} {
		for _, url := range []string{"gossip://" + token + "@" + hosts, GossipURL(token, want)} {
			gotToken, got, err := ParseGossipURL(url)
			if err != nil || gotToken != token || !cmp.Equal(got, want) {
				t.Errorf("%q gives %q, %q, %v; want %q", url, gotToken, got, err, want)
			}
		}
	}
}

func TestGossipURLErrors(t *testing.T) {
	for url, want := range map[string]string{
		"SECRET@h":                 "not a gossip URL",
		"token://SECRET":           "not a gossip URL",
		"gossip://SECRET":          "lacks",
		"gossip://SECRET@":         "lacks",
		"gossip://@h":              "lacks",
		"gossip://SECRET !@h":      "damaged",
		"gossip://h:7950@SECRET":   "damaged",
		"gossip://SECRET@h,":       "host 2",
		"gossip://SECRET@h:SECRET": "1 to 65535",
		"gossip://SECRET@SECRET@h": "host 1",
	} {
		t.Run(url, func(t *testing.T) {
			_, _, err := ParseGossipURL(url)
			wantError(t, err, want)
			if strings.Contains(strings.ToUpper(err.Error()), "SECRET") {
				t.Errorf("the token is in %q", err)
			}
		})
	}
}
