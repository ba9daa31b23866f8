package node

import "testing"

func checkExpressions(t *testing.T, meets func(Expression) bool, want map[string]bool) {
	t.Helper()
	for text, met := range want {
		if got := meets(mustParse(t, text)); got != met {
			t.Errorf("%s: met is %t, want %t", text, got, met)
		}
	}
}

func TestMeetsConstraint(t *testing.T) {
	n := &Node{ID: "4f2a9c", Name: "node1", Labels: map[string]string{"zone": "eu-west", "node": "ignored"}}
	checkExpressions(t, n.MeetsConstraint, map[string]bool{
		"zone==eu-west": true,
		"zone!=eu-west": false,
		"zone==~us":     false,

		// A glob matches in full, and only its stars are special.
		"zone==eu":          false,
		"zone==eu*":         true,
		"zone==*west":       true,
		"zone==e*-*t":       true,
		"zone==eu-w*west":   false,
		"zone==eu.west":     false,
		"zone==eu-west|us":  false,
		"node==node[12]":    false,
		"node==/node[12]/":  true,
		"zone==/west/":      true,
		"zone==/^west/":     false,
		"zone==EU-WEST":     false,
		"Zone==eu-west":     false,
		"zone==/(?i)^EU-W/": true,

		// A missing label reads as empty.
		"disk==ssd":  false,
		"disk!=ssd":  true,
		"disk==*":    true,
		"disk==/.+/": false,

		// The key "node" has two candidates.
		"node==node1":   true,
		"node==4f2a9c":  true,
		"node==4f2":     false,
		"node==4f2*":    true,
		"node!=node1":   false,
		"node!=4f2a9c":  false,
		"node==ignored": false,
	})
}

func TestMeetsAffinity(t *testing.T) {
	var n Node
	n.Add(&Container{ID: "c0ffee", Name: "web1", Labels: map[string]string{"tier": "front", "app": "shop"}})
	n.Add(&Container{ID: "decade", Name: "db", Labels: map[string]string{"app": "shop"}, Released: true})
	n.Add(&Container{Name: "in-flight", Labels: map[string]string{"app": "blog"}})
	n.SetImages([]string{"sha256:abc", "redis:7", "redis"})

	checkExpressions(t, n.MeetsAffinity, map[string]bool{
		"container==web1":      true,
		"container==web":       false,
		"container!=web*":      false,
		"container!=cache*":    true,
		"container==db":        true,
		"container==in-flight": true,
		"container==c0ffee":    true,
		"container==c0f":       false,
		"container==c0f*":      true,

		"image==redis":      true,
		"image==redis:7":    true,
		"image==redis:6":    false,
		"image==sha256:abc": true,
		"image!=nginx":      true,

		"tier==front": true,
		"tier!=front": false,
		"tier!=back":  true,
		"tier==/^$/":  true, // db has no tier
		"app==/^$/":   false,
		"owner==*":    true,
		"owner==/.+/": false,
	})
}

func TestEmptyNodeMatchesNoAffinity(t *testing.T) {
	checkExpressions(t, new(Node).MeetsAffinity, map[string]bool{
		"container==*": false, "container!=*": true,
		"image==*": false, "image!=*": true,
		"tier==*": false, "tier!=*": true,
	})
}

func TestMeetsWhitelist(t *testing.T) {
	n := &Node{ID: "4f2a9c", Name: "n2"}
	checkExpressions(t, n.MeetsWhitelist, map[string]bool{
		"node==n2":       true,
		"node==n3|n2|n1": true,
		"node==n1|n22":   false,
		"node==n*":       false,
		"node==4f2a9c":   false,
		"other!=n2":      true,
	})
}
