// Package routes finds the IPv4 ranges that a host already reaches. A bridge network in one of them would cut the
// host, and its containers, off from that range.
package routes

import (
	"bufio"
	"encoding/binary"
	"io/fs"
	"math/bits"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const (
	// widest leaves out the default route, and the halves of it with which a VPN takes it over.
	widest = 8
	// narrowest hides the routes to single addresses that come and go on some hosts.
	narrowest = 24
	maxRanges = 1000
)

// dockerBridge matches the names that an engine gives to its bridges. Managers know their subnets from the engine,
// and know sooner.
var dockerBridge = regexp.MustCompile(`^(docker0|docker_gwbridge|br-[0-9a-f]{12})$`)

// Read returns ranges that cover the main routing table, in order. Proc is the host's /proc.
func Read(proc fs.FS) ([]netip.Prefix, error) {
	table, err := proc.Open("net/route")
	if err != nil {
		return nil, err
	}
	defer table.Close()
	var ranges []netip.Prefix
	lines := bufio.NewScanner(table)
	for lines.Scan() {
		if device, to, ok := parseRoute(lines.Text()); ok && to.Bits() >= widest && !dockerBridge.MatchString(device) {
			ranges = append(ranges, to)
		}
	}
	ranges = widen(ranges, narrowest)
	for length := narrowest - 1; len(ranges) > maxRanges; length-- {
		ranges = widen(ranges, length)
	}
	return ranges, lines.Err()
}

// parseRoute reads one line of the table, whose numbers are in the machine's byte order.
func parseRoute(line string) (device string, to netip.Prefix, ok bool) {
	const deviceColumn, addressColumn, maskColumn = 0, 1, 7
	columns := strings.Fields(line)
	if len(columns) <= maskColumn {
		return "", to, false
	}
	address, addressErr := strconv.ParseUint(columns[addressColumn], 16, 32)
	mask, maskErr := strconv.ParseUint(columns[maskColumn], 16, 32)
	var octets [4]byte
	binary.NativeEndian.PutUint32(octets[:], uint32(address))
	to = netip.PrefixFrom(netip.AddrFrom4(octets), bits.OnesCount64(mask))
	return columns[deviceColumn], to, addressErr == nil && maskErr == nil
}

// widen cuts each prefix to at most length bits, and drops those that another then covers.
func widen(ranges []netip.Prefix, length int) (wider []netip.Prefix) {
	for i, r := range ranges {
		ranges[i] = netip.PrefixFrom(r.Addr(), min(r.Bits(), length)).Masked()
	}
	slices.SortFunc(ranges, netip.Prefix.Compare)
	for _, r := range ranges {
		if len(wider) == 0 || !wider[len(wider)-1].Overlaps(r) {
			wider = append(wider, r)
		}
	}
	return wider
}

// Format returns the value of a label that lists the ranges.
func Format(ranges []netip.Prefix) string {
	texts := make([]string, len(ranges))
	for i, r := range ranges {
		texts[i] = r.String()
	}
	return strings.Join(texts, ",")
}

// Parse undoes Format. It passes over whatever is no range, and takes no more than Read would return.
func Parse(list string) (ranges []netip.Prefix) {
	for text := range strings.SplitSeq(list, ",") {
		r, err := netip.ParsePrefix(strings.TrimSpace(text))
		if err == nil && r.Bits() >= widest && len(ranges) < maxRanges {
			ranges = append(ranges, r.Masked())
		}
	}
	return ranges
}
