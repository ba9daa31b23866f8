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

var errLongAddress = fmt.Errorf("an address is longer than %d characters: separate addresses with commas", maxAddressLength)

var (
	hostName = regexp.MustCompile(`^[a-z0-9_][a-z0-9_.-]*$`)
	// interfaceName matches the zone of an IPv6 address, which netip lets be any text.
	interfaceName = regexp.MustCompile(`^[A-Za-z0-9_.-]*$`)
	// tokenLike matches base64url text longer than most labels of a host name.
	tokenLike = regexp.MustCompile(`[A-Za-z0-9_-]{24,}`)
)

// parseHostPort returns the one spelling of a host:port by which duplicates
// are known. Its errors repeat nothing of text.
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
