package inventory_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/filters"

	"github.com/shoal-cluster/shoal/internal/testkit/enginetest"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/view/inventory"
)

// fleet is two nodes with these containers, newest first:
//
//	fresh   beta   created
//	job     alpha  exited with 3
//	done    beta   exited with 0
//	cache   alpha  paused, a Swarm mode task, exposes 53/udp
//	db      beta   running, unhealthy, on the network "back", mounts the volume "data"
//	web     alpha  running, healthy, publishes 8080:80, mounts /srv/site
type fleet struct {
	*inventory.Inventory
	beta *view.Engine
	// ids turns <NAME> into the start of the container's or network's ID.
	ids *strings.Replacer
}

func newFleet(t *testing.T) fleet {
	t.Helper()
	indexed, alpha, beta := inventory.New(), enginetest.New(t, "alpha"), enginetest.New(t, "beta")
	alpha.OnContainer, beta.OnContainer = indexed.Replace, indexed.Replace
	ids := []string{"<back>", beta.Post("/networks/create", `{"Name":"back"}`)[:12]}
	add := func(n *enginetest.Node, name, fields string, actions ...string) {
		id := n.Post("/containers/create?name="+name, `{"Image":"busybox","Cmd":["top"]`+fields+`}`)
		ids = append(ids, "<"+name+">", id[:12])
		for _, action := range actions {
			n.Post("/containers/"+id+"/"+action, "")
		}
	}
	add(alpha, "web", `,"Labels":{"app":"shop","tier":"front"},
		"HostConfig":{"Binds":["/srv/site:/site"],"PortBindings":{"80/tcp":[{"HostPort":"8080"}]}}`, "start")
	add(beta, "db", `,"Labels":{"app":"shop","tier":"","dsn":"a=b"},`+
		`"HostConfig":{"Binds":["data:/var/db"],"NetworkMode":"back"}`, "start")
	add(alpha, "cache", `,"Labels":{"com.docker.swarm.task.id":"1"},"ExposedPorts":{"53/udp":{}}`, "start", "pause")
	add(beta, "done", ``, "start")
	add(alpha, "job", `,"Labels":{"app":"batch"}`, "start")
	add(beta, "fresh", ``)
	err := errors.Join(alpha.Sim.SetHealth("web", "healthy"), beta.Sim.SetHealth("db", "unhealthy"),
		beta.Sim.Exit("done", 0), alpha.Sim.Exit("job", 3))
	if err != nil {
		t.Fatal(err)
	}
	alpha.Watch()
	return fleet{indexed, beta.Watch().Engine, strings.NewReplacer(ids...)}
}

// filters reads terms such as "label=tier=front", with spaces between them.
func (f fleet) filters(terms string) filters.Args {
	args := filters.NewArgs()
	for term := range strings.FieldsSeq(f.ids.Replace(terms)) {
		key, value, _ := strings.Cut(term, "=")
		args.Add(key, value)
	}
	return args
}

func (f fleet) expect(t *testing.T, query inventory.Query, want string) {
	t.Helper()
	list, err := f.List(query)
	var names []string
	for _, c := range list {
		names = append(names, c.Name)
	}
	if got := strings.Join(names, " "); got != want || err != nil {
		t.Errorf("listed %q, %v; want %q", got, err, want)
	}
}

func TestListFilters(t *testing.T) {
	f := newFleet(t)
	for terms, want := range map[string]string{
		"": "fresh job done cache db web",

		"id=<web> id=<job>":     "job web",
		"id=":                   "", // an ambiguous prefix matches nothing
		"id=<web> label=absent": "",

		"name=b":          "job db web",
		"name=^db$":       "db",
		"name=^/d":        "done db",
		"name=web name=(": "web",
		"node=alpha":      "job cache web",
		"node=^b name=^d": "done db",

		"label=app":                      "job db web",
		"label=app=shop":                 "db web",
		"label=app=sho":                  "",
		"label=tier=":                    "db",
		"label=dsn=a=b":                  "db",
		"label=app label=tier=front":     "web",
		"label=app=shop label=app=batch": "", // unlike other values, labels must all hold
		"label=shoal.node=beta":          "fresh done db",

		"status=paused status=created": "fresh cache",
		"health=unhealthy":             "db",
		"health=none":                  "fresh job done cache",
		"exited=0":                     "done", // not those that run, or never ran
		"exited=0 exited=3":            "job done",
		"is-task=true":                 "cache",
		"is-task=0 node=alpha":         "job web",

		"before=cache":            "db web",
		"since=<cache>":           "fresh job done",
		"since=web before=/cache": "db",

		"volume=data":      "db",
		"volume=/var/db":   "db",
		"volume=/srv/site": "web",
		"volume=dat":       "",
		"network=back":     "db",
		"network=<back>":   "db",

		"publish=8080":               "web",
		"publish=80":                 "",
		"publish=8000-8080/tcp":      "web",
		"publish=8080/udp":           "",
		"expose=80-90":               "web",
		"expose=53":                  "",          // TCP unless it says otherwise
		"publish=8080 expose=53/udp": "cache web", // unlike other keys, either will do
	} {
		t.Run(terms, func(t *testing.T) { f.expect(t, inventory.Query{All: true, Filters: f.filters(terms)}, want) })
	}
}

func TestWhenStoppedContainersAreListed(t *testing.T) {
	f := newFleet(t)
	for _, tc := range []struct {
		name, terms string
		limit       int
		want        string
	}{
		{"not by default", "", 0, "cache db web"},
		{"not for another filter", "label=app", 0, "db web"},
		{"not for the limit that means none", "", -1, "cache db web"},
		{"for a status", "status=exited", 0, "job done"},
		{"for a limit", "", 2, "fresh job"},
		{"for a limit, which counts what the filters leave", "label=app", 2, "job db"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			f.expect(t, inventory.Query{Limit: tc.limit, Filters: f.filters(tc.terms)}, tc.want)
		})
	}
}

func TestContainersOfAnUnhealthyNodeAreListedOnlyAmongAll(t *testing.T) {
	f := newFleet(t)
	f.beta.Watcher.Lost(errors.New("host is gone"))
	f.expect(t, inventory.Query{}, "cache web")
	f.expect(t, inventory.Query{All: true}, "fresh job done cache db web")
}

func TestAncestorIsAnsweredByTheCaller(t *testing.T) {
	f := newFleet(t)
	descends := func(c *view.Container) bool { return c.Name == "db" || c.Name == "job" }
	f.expect(t, inventory.Query{Filters: f.filters("ancestor=postgres"), Descends: descends}, "db")
	f.expect(t, inventory.Query{Descends: descends}, "cache db web")
}

func TestBadFilterIsRefusedThoughThereIsNothingToList(t *testing.T) {
	for key, value := range map[string]string{
		"colour": "red", "status": "asleep", "health": "fine", "exited": "x", "is-task": "yes",
		"publish": "http", "expose": "90-80",
	} {
		_, err := inventory.New().List(inventory.Query{Filters: filters.NewArgs(filters.Arg(key, value))})
		if !errdefs.IsInvalidArgument(err) || !strings.HasPrefix(err.Error(), "invalid filter '"+key) {
			t.Errorf("%s=%s: got %v, want an invalid filter", key, value, err)
		}
	}
	for _, key := range []string{"before", "since"} {
		_, err := inventory.New().List(inventory.Query{Filters: filters.NewArgs(filters.Arg(key, "web"))})
		if !errdefs.IsNotFound(err) {
			t.Errorf("%s=web: got %v, want no such container", key, err)
		}
	}
}

func TestFilterWithoutValuesChangesNothing(t *testing.T) {
	f := newFleet(t)
	for _, key := range []string{"id", "status", "name", "label", "health"} {
		t.Run(key, func(t *testing.T) {
			args, err := filters.FromJSON(`{"` + key + `":[]}`)
			if err != nil {
				t.Fatal(err)
			}
			f.expect(t, inventory.Query{Filters: args}, "cache db web")
		})
	}
}
