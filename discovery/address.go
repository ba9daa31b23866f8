package discovery

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
)

// maxAddressLength has room for the longest host name, a range and a port.
const maxAddressLength = 300

var errLongAddress = fmt.Errorf(
	"an address is longer than %d characters: separate addresses with commas", maxAddressLength)

var (
	hostName = regexp.MustCompile(`^[a-z0-9_][a-z0-9_.-]*$`)
	// interfaceName matches the zone of an IPv6 address, which netip lets be any text.
	interfaceName = regexp.MustCompile(`^[A-Za-z0-9_.-]*$`)
	// tokenLike matches base64url text longer than most labels of a host name.
	tokenLike = regexp.MustCompile(`[A-Za-z0-9_-]{24,}`)
)

// parseHostPort returns the canonical spelling of a host:port, so that duplicates
// can be found. Its errors repeat nothing of text.
func parseHostPort(text string) (string, error) {
	host, port, err := net.SplitHostPort(text)
	if err != nil {
		return "", errors.New("write it as HOST:PORT, with an IPv6 address in brackets and a range as [FROM:TO]")
	}
	number, err := strconv.ParseUint(port, 10, 16)
	if err != nil || number == 0 {
		return "", errors.New("the port must be a number from 1 to 65535")
	}
	if ip, err := netip.ParseAddr(host); err == nil && interfaceName.MatchString(ip.Zone()) {
		return netip.AddrPortFrom(ip.Unmap(), uint16(number)).String(), nil
	}
	host = strings.ToLower(host)
	if onlyDigits := strings.Trim(host, "0123456789.") == ""; onlyDigits || !hostName.MatchString(host) {
		return "", errors.New("the host is neither an IP address nor a host name")
	}
	return net.JoinHostPort(host, strconv.FormatUint(number, 10)), nil
}

// quote prepares what the user wrote for an error, without what could be a token.
func quote(text string) string {
	return strconv.Quote(tokenLike.ReplaceAllString(text, "…"))
}

// rangePattern cannot match an IPv6 address, which has two colons at least.
var rangePattern = regexp.MustCompile(`\[(\d+):(\d+)\]`)

// expandRange turns web[08:10] into web08, web09 and web10. An entry without a
// range stands for itself.
func expandRange(entry string) ([]string, error) {
	ranges := rangePattern.FindAllStringSubmatch(entry, 2)
	if len(ranges) == 0 {
		return []string{entry}, nil
	}
	if len(ranges) > 1 {
		return nil, errors.New("an entry can have only one range: write several entries")
	}
	whole, first, last := ranges[0][0], ranges[0][1], ranges[0][2]
	from, errFrom := strconv.Atoi(first)
	to, errTo := strconv.Atoi(last)
	switch {
	case errFrom != nil || errTo != nil || to-from >= maxEngines:
		return nil, fmt.Errorf("the range is too large: the limit is %d engines", maxEngines)
	case from > to:
		return nil, fmt.Errorf("the range descends: write [%s:%s]", last, first)
	}

	before, after, _ := strings.Cut(entry, whole)
	expanded := make([]string, to-from+1)
	for i := range expanded {
		expanded[i] = fmt.Sprintf("%s%0*d%s", before, len(first), from+i, after)
	}
	return expanded, nil
}
