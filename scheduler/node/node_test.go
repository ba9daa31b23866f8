package node

import (
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// TestIndexesAgreeWithAScan adds and removes random containers, and after each
// step compares the node's answers with those of naive code.
func TestIndexesAgreeWithAScan(t *testing.T) {
	for seed := range uint64(20) {
		d := dice{rand.New(rand.NewPCG(seed, 0))}
		var (
			n       Node
			present scan
		)
		for step := range 300 {
			if i := d.IntN(16); i < len(present) {
				n.Remove(present[i])
				present = slices.Delete(present, i, i+1)
			} else {
				c := d.container()
				n.Add(c)
				present = append(present, c)
			}

			if n.Containers() != len(present) || n.Reserved() != present.reserved() {
				t.Fatalf("seed %d, step %d: %d containers hold %+v, want %d and %+v",
					seed, step, n.Containers(), n.Reserved(), len(present), present.reserved())
			}
			key, value := d.pick("container", "app", "tier"), d.pattern()
			if got := n.MeetsAffinity(mustParse(t, key+"=="+value)); got != present.matches(key, value) {
				t.Fatalf("seed %d, step %d: %s==%s is %t", seed, step, key, value, got)
			}
			if group := d.pick("a", "ab", "b"); n.Members(group) != present.members(group) {
				t.Fatalf("seed %d, step %d: group %s has %d members, want %d",
					seed, step, group, n.Members(group), present.members(group))
			}
			port := d.port()
			if got := firstRefused(n.CanBind, []Port{port}) == ""; got != present.canBind(port) {
				t.Fatalf("seed %d, step %d: binding %s is %t", seed, step, port, got)
			}
		}

		for _, c := range present {
			n.Remove(c)
		}
		left := len(n.ids) + len(n.names) + len(n.labels) + len(n.groups) + len(n.heldGPUs) + len(n.releasedGPUs) +
			len(n.heldPorts.fixed) + len(n.heldPorts.ranges) + len(n.releasedPorts.fixed) + len(n.releasedPorts.ranges)
		if left > 0 {
			t.Fatalf("seed %d: an emptied node keeps %d entries", seed, left)
		}
	}
}

func TestHasImage(t *testing.T) {
	var n Node
	n.SetImages([]string{"redis:7", "redis"})
	for _, tc := range []struct {
		image Image
		want  bool
	}{
		{Image{}, false},
		{Image{Name: "redis:7"}, true},
		{Image{Name: "redis", Refs: []string{"redis:latest"}}, false},
		{Image{Name: "docker.io/library/redis:7", Refs: []string{"sha256:abc", "redis:7"}}, true},
	} {
		if got := n.HasImage(tc.image); got != tc.want {
			t.Errorf("HasImage(%+v) = %t", tc.image, got)
		}
	}
}

// dice draws from small alphabets, so that values often collide.
type dice struct{ *rand.Rand }

func (d dice) pick(options ...string) string { return options[d.IntN(len(options))] }

func (d dice) word() string {
	return d.pick("", "a", "b") + d.pick("", "a", "b") + d.pick("", "a", ".")
}

func (d dice) pattern() string {
	if d.IntN(2) == 0 {
		return d.word() + d.pick("*", "a", "b") + d.word() + d.pick("", "*") + d.pick("", "a")
	}
	return "/" + d.pick("", "^", "^", "(?i)^A", "^b|") + d.word() + d.pick("", "$", "b*", "b?$", "|^ab") + "/"
}

func (d dice) port() Port {
	first := 1 + uint16(d.IntN(12))
	p := Port{Protocol: d.pick("tcp", "udp"), First: first, Last: first}
	if d.IntN(4) == 0 {
		p.Last += uint16(d.IntN(4))
	}
	return at(d.pick("0.0.0.0", "10.0.0.1", "10.0.0.2"), p)
}

func (d dice) container() *Container {
	c := &Container{
		ID:        d.word(),
		Name:      d.word(),
		Labels:    map[string]string{d.pick("app", "tier"): d.word(), "app": d.word()},
		Resources: Resources{NanoCPUs: d.Int64N(100), Memory: d.Int64N(100)},
		GPUs:      GPUs{Count: d.IntN(2), IDs: strings.Fields(d.pick("", "0", "0 1"))},
		Group:     d.pick("", "a", "ab", "b"),
		Released:  d.IntN(4) == 0,
	}
	for range d.IntN(5) {
		c.Ports = append(c.Ports, d.port())
	}
	return c
}

// A scan answers as a Node does, by looking at every container.
type scan []*Container

func (s scan) reserved() Resources {
	var sum Resources
	for _, c := range s {
		if !c.Released {
			sum.NanoCPUs += c.Resources.NanoCPUs
			sum.Memory += c.Resources.Memory
		}
	}
	return sum
}

func (s scan) members(group string) (count int) {
	for _, c := range s {
		if c.Group == group && !c.Released {
			count++
		}
	}
	return count
}

func (s scan) matches(key, value string) bool {
	source := "^" + strings.ReplaceAll(regexp.QuoteMeta(value), `\*`, ".*") + "$"
	if strings.HasPrefix(value, "/") {
		source = strings.Trim(value, "/")
	}
	matches := regexp.MustCompile(source).MatchString
	return slices.ContainsFunc(s, func(c *Container) bool {
		if key == "container" {
			return matches(c.ID) || matches(c.Name)
		}
		return matches(c.Labels[key])
	})
}

func (s scan) canBind(want Port) bool {
	taken, pending := map[uint16]bool{}, 0
	for _, c := range s {
		for _, p := range c.Ports {
			sameAddress := p.IP == want.IP || p.IP.IsUnspecified() || want.IP.IsUnspecified()
			if c.Released || !sameAddress || p.Protocol != want.Protocol || p.Last < want.First || p.First > want.Last {
				continue
			}
			if p.First == p.Last {
				taken[p.First] = true
			} else {
				pending++
			}
		}
	}
	return len(taken)+pending < int(want.Last-want.First)+1
}
