package simulate

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"github.com/shoal-cluster/shoal/internal/agent/gpu"
	"github.com/shoal-cluster/shoal/internal/wire/label"
	"github.com/shoal-cluster/shoal/scheduler/node"
)

var (
	validName  = regexp.MustCompile(`^[\pL\pN][\pL\pM\pN_.-]*$`)
	validLabel = regexp.MustCompile(`^[\pL\pN_./-]+=[\pL\pM\pN_./:@+-]+$`)
	sumsName   = regexp.MustCompile(`(?i)^((sub|grand )?totals?|sum)$`)
)

// parseName is strict so that a footnote or a row of sums does not pass for data.
func parseName(text string) (string, error) {
	switch {
	case sumsName.MatchString(text):
		return "", errors.New("this looks like a row of sums: remove it, or choose another name")
	case !validName.MatchString(text):
		return "", errors.New("want letters, digits and _ . - in UTF-8; start the line with # if it is a comment")
	}
	return text, nil
}

// parseDevices reads a node's GPUs. A list must start with "device=", or 2xA100-80GB
// would be the UUID of one.
func parseDevices(text string) ([]node.GPU, error) {
	if !strings.HasPrefix(text, "device=") {
		count, ok := gpuCount(text)
		if !ok {
			return nil, errors.New("want a count, or a list such as device=0,2")
		}
		text = strconv.Itoa(count)
	}
	devices, err := gpu.Parse(text)
	var gpus []node.GPU
	for _, device := range devices {
		gpus = append(gpus, node.GPU(device))
	}
	return gpus, err
}

// parseGPURequest reads a container's GPUs.
func parseGPURequest(text string) (node.GPUs, error) {
	if strings.EqualFold(text, "all") {
		return node.GPUs{All: true}, nil
	}
	count, ok := gpuCount(text)
	if !ok {
		return node.GPUs{}, errors.New("want a count, or all")
	}
	return node.GPUs{Count: count}, nil
}

func gpuCount(text string) (count int, ok bool) {
	if text == "" || strings.EqualFold(text, "none") {
		return 0, true
	}
	count, err := parseWhole(text, MaxCount)
	return count, err == nil
}

func parseLabels(text string) (map[string]string, error) {
	labels := map[string]string{}
	for _, item := range items(text) {
		key, value, _ := strings.Cut(item, "=")
		switch {
		case !validLabel.MatchString(item):
			return nil, fmt.Errorf("%q is not KEY=VALUE in letters, digits and _ . / -: want labels such as zone=eu disk=ssd",
				item)
		case labels[key] != "":
			return nil, fmt.Errorf("label %s is given twice", key)
		case key == label.GPUs:
			return nil, errors.New("give a node's GPUs in the column gpus")
		}
		labels[key] = value
	}
	return labels, nil
}

func parseConstraints(text string) ([]node.Expression, error) {
	var constraints []node.Expression
	for _, item := range items(text) {
		e, err := node.ParseExpression(item)
		if err != nil {
			return nil, err
		}
		constraints = append(constraints, e)
	}
	return constraints, nil
}

// items splits a list at commas and semicolons as well as spaces, so that zone==eu,disk==ssd is two constraints.
func items(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == ',' || r == ';' || unicode.IsSpace(r) })
}
