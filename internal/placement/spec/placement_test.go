package spec_test

import (
	"testing"
	"time"

	"github.com/shoal-cluster/shoal/internal/placement/spec"
)

func TestPlacement(t *testing.T) {
	for labels, want := range map[string]spec.Placement{
		``: {},
		`"shoal.strategy":"","shoal.spread":" , ","shoal.wait":""`: {},
		`"shoal.strategy":" binpack "`:                             {Strategy: "binpack"},
		`"shoal.spread":"zone, rack,,zone"`:                        {Spread: []string{"zone", "rack"}},
		`"shoal.wait":" 1h30m "`:                                   {Wait: 90 * time.Minute},
		`"shoal.wait":"0"`:                                         {},
	} {
		expect(t, labels, parse(t, `"Labels":{`+labels+`}`).Placement, want)
	}
}

func TestWaitMustBeALengthOfTime(t *testing.T) {
	for _, text := range []string{"10", "true", "-1s", "1d", "9999999h"} {
		expectRefusal(t, request(`"Labels":{"shoal.wait":"`+text+`"}`), "label shoal.wait must be a length of time")
	}
}
