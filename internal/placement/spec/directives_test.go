package spec_test

import (
	"testing"
	"time"

	"github.com/shoal-cluster/shoal/internal/placement/spec"
	"github.com/shoal-cluster/shoal/internal/wire/label"
)

func TestDirectivesMoveFromTheEnvironmentToLabels(t *testing.T) {
	c := parse(t, `"Env":["A=1","constraint:zone==eu","affinity:image==~redis:7","B=2","whitelist:node==a|b",`+
		`"reschedule:off"]`)
	expect(t, "directives", c.Directives, spec.Directives{
		Constraints: []string{"zone==eu"}, Affinities: []string{"image==~redis:7"}, Whitelists: []string{"node==a|b"},
		Reschedule: []string{"off"},
	})
	expect(t, "the environment", sent(c, "Env").Raw, `["A=1","B=2"]`)
	for key, want := range map[string]string{
		label.Constraints: `["zone==eu"]`, label.Affinities: `["image==~redis:7"]`, label.Whitelists: `["node==a|b"]`,
		label.Reschedule: `["off"]`,
	} {
		expect(t, key, sentLabel(c, key).Str, want)
	}
}

func TestVariablesThatResembleDirectivesStay(t *testing.T) {
	const env = `["constraint=x","Constraint:a==b","X=constraint:a==b","constraints:a==b"]`
	c := parse(t, `"Env":`+env)
	expect(t, "directives", c.Directives, spec.Directives{})
	expect(t, "the environment", sent(c, "Env").Raw, env)
}

func TestDirectivesAddUpAndSurviveBeingSentAgain(t *testing.T) {
	c := parse(t, `"Env":["constraint:disk==ssd"],"Labels":{"com.docker.swarm.constraints":"[\"zone==eu\"]"}`)
	want := []string{"zone==eu", "disk==ssd"}
	expect(t, "constraints", c.Constraints, want)

	again, err := spec.Parse([]byte(c.Body(4)), spec.Rules{})
	if err != nil {
		t.Fatal(err)
	}
	expect(t, "constraints the second time", again.Constraints, want)
	expect(t, "the body the second time", again.Body(4), c.Body(4))
}

func TestMalformedDirectivesAreRefused(t *testing.T) {
	for members, complaint := range map[string]string{
		`"Labels":{"com.docker.swarm.constraints":"zone==eu"}`:  `must be a JSON array of strings, not "zone==eu"`,
		`"Labels":{"com.docker.swarm.affinities":"[1]"}`:        "com.docker.swarm.affinities",
		`"Env":["reschedule:always"]`:                           "invalid reschedule policy: always",
		`"Env":["reschedule:off","reschedule:on-node-failure"]`: "too many reschedule policies",
	} {
		expectRefusal(t, request(members), complaint)
	}
}

func TestOneReschedulePolicyMayBeGivenBothWays(t *testing.T) {
	c := parse(t, `"Env":["reschedule:off"],"Labels":{"com.docker.swarm.reschedule-policies":"[\"off\"]"}`)
	expect(t, "the policy", c.Reschedule[0], "off")
}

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
