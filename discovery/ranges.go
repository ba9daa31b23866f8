package discovery

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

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
