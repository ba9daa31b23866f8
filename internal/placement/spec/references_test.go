package spec_test

import (
	"strings"
	"testing"
)

func TestReferencesAreResolvedAndTheirDetailsKept(t *testing.T) {
	c := parse(t, `"HostConfig":{"Links":["alpha/db:store","cache"],"VolumesFrom":["alpha/data:ro"],"Novel":1.10,`+
		`"NetworkMode":"container:alpha/net","PidMode":"container:alpha/pid","IpcMode":"container:alpha/ipc"}`)
	var asked []string
	c.ResolveContainers(func(ref string) string {
		asked = append(asked, ref)
		return strings.TrimPrefix(ref, "alpha/")
	})
	expect(t, "references", asked, []string{"alpha/db", "cache", "alpha/data", "alpha/net", "alpha/pid", "alpha/ipc"})
	expect(t, "HostConfig", sent(c, "HostConfig").Raw,
		`{"Links":["db:store","cache"],"VolumesFrom":["data:ro"],"Novel":1.10,`+
			`"NetworkMode":"container:net","PidMode":"container:pid","IpcMode":"container:ipc"}`)
}

func TestOtherModesAreNoReferences(t *testing.T) {
	c := parse(t, `"HostConfig":{"NetworkMode":"container","PidMode":"host","IpcMode":"shareable","Links":null}`)
	c.ResolveContainers(func(ref string) string {
		t.Errorf("%q was taken for a container", ref)
		return ref
	})
}

func TestReferencesThatResolveToThemselvesChangeNothing(t *testing.T) {
	for _, members := range []string{``, `"hostconfig":{ "links": [ "db:store" ], "pidmode": "container:db" }`} {
		c := parse(t, members)
		before := c.Body(4)
		c.ResolveContainers(func(ref string) string { return ref })
		expect(t, "the body", c.Body(4), before)
	}
}
