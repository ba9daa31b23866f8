package discovery

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/shoal-cluster/shoal/internal/store/identity"
)

// DefaultGossipPort is the port, for both TCP and UDP, of a seed that names none.
const DefaultGossipPort = 7950

// maxSeeds bounds the connections that [List] makes at once.
const maxSeeds = 1024

const gossipURLForm = "gossip://TOKEN@HOST[:PORT][,HOST…], as `shoal token` prints it"

// ErrWrongKey marks a member that cannot read this one's gossip.
var ErrWrongKey = errors.New("it has another gossip key, so the token is not that cluster's: " +
	"run `shoal token` on its manager for the right one")

var base64URL = regexp.MustCompile(`^[A-Za-z0-9_-]+=*$`)

// GossipURL is the inverse of [ParseGossipURL].
func GossipURL(token string, seeds []string) string {
	return "gossip://" + token + "@" + strings.Join(seeds, ",")
}

// ParseGossipURL takes gossip://TOKEN@HOST[:PORT][,HOST…] apart, and returns
// each seed as host:port. Its errors repeat nothing of the URL, since in a
// mangled one the token could be anywhere.
func ParseGossipURL(url string) (token string, seeds []string, err error) {
	scheme, rest := cutScheme(strings.TrimSpace(url))
	if scheme != "gossip" {
		return "", nil, errors.New("not a gossip URL: write " + gossipURLForm)
	}
	token, hosts, _ := strings.Cut(strings.TrimSuffix(rest, "/"), "@")
	if token == "" || hosts == "" {
		return "", nil, errors.New("the gossip URL lacks its token or its host: write " + gossipURLForm)
	}
	if !base64URL.MatchString(token) {
		return "", nil, errors.New("the token in the gossip URL is damaged: copy it again from `shoal token`")
	}
	if seeds, err = parseSeeds(strings.Split(hosts, ",")); err != nil {
		return "", nil, fmt.Errorf("gossip URL: %w", err)
	}
	return token, seeds, nil
}

// readJoinURL returns the gossip key that is in a URL's token, and the URL's seeds.
func readJoinURL(url string) (secret []byte, seeds []string, err error) {
	text, seeds, err := ParseGossipURL(url)
	if err != nil {
		return nil, nil, err
	}
	token, err := identity.ParseToken(text)
	return token.GossipKey[:], seeds, err
}

func parseSeeds(hosts []string) ([]string, error) {
	if len(hosts) > maxSeeds {
		return nil, fmt.Errorf("there are more than %d hosts: a few are enough, since any one leads to the rest", maxSeeds)
	}
	var seeds []string
	for i, host := range hosts {
		seed, err := parseSeed(host)
		if err != nil {
			return nil, fmt.Errorf("host %d: %w", i+1, err)
		}
		if !slices.Contains(seeds, seed) {
			seeds = append(seeds, seed)
		}
	}
	return seeds, nil
}

// parseSeed is parseHostPort for a host whose port may be left out.
func parseSeed(text string) (string, error) {
	text = strings.TrimSpace(text)
	port := strconv.Itoa(DefaultGossipPort)
	if _, err := netip.ParseAddr(text); err == nil {
		text = net.JoinHostPort(text, port)
	} else if !strings.Contains(text, ":") || strings.HasSuffix(text, "]") {
		text += ":" + port
	}
	return parseHostPort(text)
}
