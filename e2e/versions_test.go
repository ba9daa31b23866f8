package e2e

import (
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/docker/docker/api/types/versions"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/lab"
	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// This file asks a manager and one engine the same questions, at each API version and with each filter.

// TestAnswersAsOneEngine has one lab for all its parts. Engine 29 joins first, so the manager serves up to 1.55, which
// Engine 28 lacks. A second manager gets them in the other order, and so serves from 1.24, which Engine 29 lacks.
func TestAnswersAsOneEngine(t *testing.T) {
	c := privateLab(t, lab.HostSpec{Engine: lab.Classic, TCP: true}, lab.HostSpec{Engine: lab.Containerd, TCP: true},
		lab.HostSpec{Engine: lab.Containerd})
	classic, containerd, single := c.Hosts[0], c.Hosts[1], c.Hosts[2]
	c.startManager(t, c.Hub)
	c.startAgent(t, containerd)
	c.awaitHealthy(t, 1)
	equal(t, "the range of Engine 29", c.client(t).apiRange(), "1.40 1.55")
	c.startAgent(t, classic)
	c.awaitHealthy(t, 2)
	equal(t, "the range after Engine 28 has joined", c.client(t).apiRange(), "1.40 1.55")

	t.Run("version and info", func(t *testing.T) { compareInfo(t, c.client(t), classic, containerd) })
	t.Run("filters", func(t *testing.T) { compareFilters(t, c, single) })
	t.Run("from 1.40", func(t *testing.T) { compareShapes(t, c.client(t), 40, 55, classic, containerd) })
	t.Run("from 1.24", func(t *testing.T) {
		list := filepath.Join(t.TempDir(), "nodes")
		check(t, os.WriteFile(list, []byte(classic.TCPAddr()), 0o600))
		m, err := lab.StartManager(t.Context(), shoal(t), single.Machine, "--heartbeat=50ms", "file://"+list)
		check(t, err)
		defer stop(t, m.Process)
		check(t, m.AwaitHealthy(t.Context(), 1))
		d := c.client(t).via(m.URL())
		d.run("ps") // This waits until the manager's start is over.
		equal(t, "the range of Engine 28", d.apiRange(), "1.24 1.51")
		check(t, os.WriteFile(list, []byte(classic.TCPAddr()+"\n"+containerd.TCPAddr()), 0o600))
		check(t, m.AwaitHealthy(t.Context(), 2))
		compareShapes(t, d, 24, 28, classic, containerd)
		for _, h := range []*lab.Host{classic, containerd} {
			buildAtTheOldest(t, d, h)
		}
	})
	t.Run("builds", func(t *testing.T) { buildAtTheEnds(t, c.client(t), classic, containerd) })
}

func (d *client) get(path string) answer {
	d.t.Helper()
	e := d.call(http.MethodGet, path, "", nil)
	defer e.conn.Close()
	return e.finish()
}

func (d *client) getJSON(path string) gjson.Result {
	d.t.Helper()
	got := d.get(path)
	equal(d.t, "the status of "+path+", with "+got.Body[:min(len(got.Body), 200)], got.Status, http.StatusOK)
	if strings.Contains(path, "/events") {
		return gjson.Parse(rawjson.Array(lines(got.Body)))
	}
	return gjson.Parse(got.Body)
}

// since returns the query for the events from a time until now.
func since(began time.Time) string {
	return "since=" + engine.Timestamp(began) + "&until=" + engine.Timestamp(time.Now())
}

func (d *client) apiRange() string {
	version := d.getJSON("/version")
	return version.Get("MinAPIVersion").Str + " " + version.Get("ApiVersion").Str
}

func compareInfo(t *testing.T, d *client, oldest, other *lab.Host) {
	const path = "/v1.51/info"
	got, one, two := d.getJSON(path), d.direct(oldest).getJSON(path), d.direct(other).getJSON(path)
	version := one.Get("ServerVersion").Raw
	equal(t, "the versions", d.getJSON("/version").Get(`[Version,Components.#(Name=="Engine").Version]`).Raw,
		"["+version+","+version+"]")
	equal(t, "ServerVersion", got.Get("ServerVersion").Raw, version)
	ofTheCluster := regexp.MustCompile(`^(Containers.*|Images|N[A-Z].*|MemTotal|Warnings|Swarm)$`)
	for key, value := range one.ForEach {
		if value.Raw == two.Get(key.Str).Raw && !ofTheCluster.MatchString(key.Str) {
			equal(t, key.Str, got.Get(key.Str).Raw, value.Raw)
		}
	}
	equal(t, "the storage driver, on which they disagree", got.Get("Driver").Str, "")
	equal(t, "the warnings tell of the engines' open port", strings.Contains(got.Get("Warnings").Raw, "2375"), false)
}

// ofTheRelease has the fields that depend on an engine's release or its image store, and not on the API's version.
var ofTheRelease = regexp.MustCompile(`GraphDriver|Storage|Descriptor|Manifests|Identity|ContainerConfig\.|` +
	`DockerVersion|^\.Containers$|Containers\.Health|` +
	`HostConfig\.(KernelMemory|Dns|Blkio)|Config\.OnBuild|^\.Status\b|^\.Options\.|^\.IPAM\.|` +
	`NetworkSettings\.(Bridge|HairpinMode|LinkLocalIPv6|SecondaryIP)`)

// ofShoal has the fields that a manager adds, or leaves out of an image.
var ofShoal = regexp.MustCompile(`^\.(Node|node)\b|Labels|Attributes|^\.(Descriptor|Manifests)\b`)

// ofTheContents has the fields of a report on disk usage that depend on what else there is, or that may be null.
var ofTheContents = regexp.MustCompile(`(NetworkSettings|Mounts|Ports)\.|Reclaimable|TotalSize|SizeRw|` +
	`^\.(BuildCache.*|Containers|Images|Volumes|LayersSize)$`)

// fieldsOf returns the paths of a document's fields. All the elements of an array have the same one.
func fieldsOf(document gjson.Result, prefix string, into map[string]bool) map[string]bool {
	for key, value := range document.ForEach {
		switch {
		case document.IsArray():
			fieldsOf(value, prefix, into)
		case document.IsObject() && len(key.Str) < 64: // Longer keys are IDs.
			path := prefix + "." + strings.TrimRight(key.Str, "12") // The names of the hosts' things differ in that.
			into[path] = true
			fieldsOf(value, path, into)
		}
	}
	return into
}

// compareShapes holds the manager's answers about each host's things to those of that host, at the API versions from
// 1.first to 1.last. At a version that the host lacks, it holds them to the other's answers about the same things.
func compareShapes(t *testing.T, d *client, first, last int, hosts ...*lab.Host) {
	began := time.Now()
	nameOn := func(h *lab.Host) string { return d.name(h.Name) }
	for _, h := range hosts {
		name := nameOn(h)
		d.run("network", "create", name)
		d.direct(h).run("volume", "create", name)
		d.makeImage(h, name, name)
		created := d.call(http.MethodPost, fmt.Sprintf("/v1.%d/containers/create?name=%s", first, name), fmt.Sprintf(
			`{"Image":%q,"Cmd":["sleep","1h"],"Env":["constraint:node==%s"],"HostConfig":{"Binds":["%[1]s:/v"]}}`,
			name, h.Name), nil).finish()
		equal(t, "the create, with "+created.Body, created.Status, http.StatusCreated)
		d.run("start", name)
		d.run("network", "connect", name, name)
		defer d.run("rm", "--force", name)
		if first < 40 {
			equal(t, "an old client's default", d.inspect(name, "{{.HostConfig.IpcMode}}"), "shareable")
			listed := d.getJSON(`/v1.24/networks?filters={"name":["` + name + `"]}`)
			equal(t, "the network's container in an old list", listed.Get("0.Containers.*.Name").Str, name)
		}
	}
	period := since(began)
	await.Equal(t, "the number of starts", len(hosts), func() int {
		return len(d.getJSON("/events?" + period + `&filters={"event":["start"],"image":["` + nameOn(hosts[0]) +
			`","` + nameOn(hosts[1]) + `"]}`).Array())
	})
	questions := []struct{ path, part string }{
		{`/containers/json?filters={"name":["NAME"]}`, "0"},
		{"/containers/NAME/json", "@this"},
		{`/images/json?manifests=1&filters={"reference":["NAME"]}`, "0"},
		{"/images/NAME/json", "@this"},
		{`/networks?filters={"name":["NAME"]}`, "0"},
		{"/networks/NAME", "@this"},
		{`/volumes?filters={"name":["NAME"]}`, "@this"},
		{"/volumes/NAME", "@this"},
		{"/events?" + period + `&filters={"container":["NAME"],"event":["start"]}`, "0"},
		{"/system/df?type=volume&type=image", "@this"},
		{"/system/df?type=container&verbose=1", "@this"},
	}
	for minor := first; minor <= last; minor++ {
		version := "1." + strconv.Itoa(minor)
		has := func(h *lab.Host) bool {
			low, high, _ := strings.Cut(d.direct(h).apiRange(), " ")
			return !versions.LessThan(version, low) && !versions.GreaterThan(version, high)
		}
		for i, h := range hosts {
			reference := h
			if !has(h) {
				reference = hosts[1-i]
			}
			for _, q := range questions {
				// A report is of all hosts at once. It takes long, and so is compared only where it changes.
				isReport := strings.HasPrefix(q.path, "/system/df")
				if isReport && (i == 0 || !slices.Contains([]int{43, 44, 51, 52, 55}, minor)) {
					continue
				}
				ask := func(d *client, about *lab.Host) map[string]bool {
					path := "/v" + version + strings.ReplaceAll(q.path, "NAME", nameOn(about))
					fields := fieldsOf(d.getJSON(path).Get(q.part), "", map[string]bool{})
					equal(t, "whether "+path+" found something", len(fields) > 0, true)
					maps.DeleteFunc(fields, func(field string, _ bool) bool {
						inList := strings.HasPrefix(q.path, "/images/json") && !strings.Contains(field, "Labels")
						return ofShoal.MatchString(field) && !inList || isReport && ofTheContents.MatchString(field) ||
							(reference != h || isReport) && ofTheRelease.MatchString(field)
					})
					return fields
				}
				got, want := ask(d, h), ask(d.direct(reference), reference)
				if extra, missing := keysOnlyIn(got, want), keysOnlyIn(want, got); len(extra)+len(missing) > 0 {
					t.Errorf("at %s, %s of %s has %v, and lacks %v", version, q.path, h.Name, extra, missing)
				}
			}
		}
	}
}

func keysOnlyIn(these, others map[string]bool) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(these)), func(key string) bool { return others[key] })
}

// furnish makes images in each way that there is, and containers of them in each state. Place returns the flag that
// puts a container on the first or the second node. The image that pulled names must be in a registry.
func furnish(d *client, pulled string, place func(node int) string) {
	d.run("network", "create", "--label=l=1", "used")
	d.run("network", "create", "unused")
	d.run("volume", "create", "--label=l=1", "used")
	d.run("volume", "create", "unused")
	d.run("pull", pulled)
	d.run("create", "--name=maker-0", place(0), busybox)
	d.run("commit", "--change=LABEL made=child", "maker-0", "child")
	d.run("create", "--name=maker-1", place(1), "child")
	d.run("commit", "--change=LABEL made=grandchild", "maker-1", "grandchild")
	d.legacyBuild("--tag=built", dockerfile(d.t, "FROM child", "ENV step=1", "LABEL made=built")).succeed()
	d.importFile("imported", []byte("content"))
	for node := range 2 {
		for name, image := range map[string]string{
			"child": "child", "grandchild": "grandchild", "built": "built", "imported": "imported", "pulled": pulled,
			"by-id": d.imageID("grandchild"),
		} {
			d.run("create", fmt.Sprintf("--name=%s-%d", name, node), "--network=none", place(node), image, "true")
		}
	}
	d.try("run", "--name=failed", "--network=none", place(1), busybox, "false")
	d.idle("--name=web", place(0), "--network=used", "--volume=used:/data", "--publish=8081:80", "--label=l=1")
	d.idle("--name=db", place(1), "--expose=5432", "--label=l=2", "--health-cmd=true", "--health-interval=1h")
	d.idle("--name=paused", place(0))
	d.run("pause", "paused")
}

func compareFilters(t *testing.T, c *cluster, single *lab.Host) {
	cluster := c.client(t)
	one, pulled := cluster.direct(single), c.startRegistry(t)+"/pulled:1"
	one.importFile(pulled, []byte("pulled"))
	one.run("push", pulled)
	one.run("rmi", pulled)
	began := time.Now()
	furnish(cluster, pulled, func(node int) string { return on(c.Hosts[node]) })
	furnish(one, pulled, func(int) string { return "--env=ANYWHERE=1" })
	period := since(began)
	defer cluster.run("rm", "--force", "web", "db", "paused")

	cluster.direct(c.Hosts[1]).run("tag", "child", "again") // It has another ID there.
	await.Equal(t, "whether an event names the image as lists do", true, func() bool {
		tagged := cluster.getJSON("/events?" + since(began) + `&filters={"image":["again"]}`)
		return tagged.Get("0.Actor.ID").Str == cluster.imageID("child")
	})
	one.run("tag", "child", "again")

	// Each side has its own IDs, so a value may be a path in braces, and a field of the answer to that.
	lookUp := regexp.MustCompile(`\{(\S+) (\S+)\}`)
	for _, list := range []struct {
		path, names string
		filters     []string
	}{
		{"/containers/json?all=1", "#.Names.0", []string{
			"ancestor=" + busybox, "ancestor=child", "ancestor=grandchild", "ancestor=built", "ancestor=imported",
			"ancestor=docker.io/library/child:latest", "ancestor=" + pulled, "ancestor=none", "ancestor=built,ancestor=imported",
			"ancestor={/images/child/json Id}", "ancestor={/images/grandchild/json Id}", "ancestor={/images/built/json Parent}",
			"ancestor={/images/" + pulled + "/json RepoDigests.0}",
			"name=^/web$", "name=child-", "id={/containers/db/json Id}", "label=l", "label=l=2", "label=made=built",
			"status=paused", "status=exited", "exited=1", "exited=0", "health=starting", "health=none", "is-task=true",
			"before=maker-1", "since=db", "volume=used", "volume=/data", "publish=8081", "expose=5000-6000", "expose=80/udp",
			"network=used", "network=bridge", "network=none", "network={/networks/used Id}", "network={/networks/bridge Id}",
			"status=odd", "odd=1", "before=none",
		}},
		{"/images/json?all=0", "#.RepoTags|@flatten", []string{
			"reference=*child", "reference=child:latest", "reference=" + pulled, "label=made", "label=made=child",
			"dangling=true", "dangling=false", "before=grandchild", "since=grandchild", "since={/images/child/json Id}",
			"until=" + strconv.FormatInt(began.Unix()-1, 10), "dangling=odd", "before=none",
		}},
		{"/networks?", "#.Name", []string{
			"name=used", "name=^used", "id={/networks/used Id}", "id={/networks/bridge Id}", "driver=bridge", "driver=null",
			"type=custom", "type=builtin", "scope=local", "scope=swarm", "label=l=1", "dangling=true", "dangling=false", "odd=1",
		}},
		{"/volumes?", "Volumes.#.Name", []string{
			"name=used", "name=^un", "driver=local", "label=l", "dangling=true", "dangling=false", "odd=1",
		}},
		{"/events?" + period, "..#.Actor.Attributes.name", []string{
			"event=start", "event=die,container=failed", "event=create,image=grandchild", "event=create,label=l=1",
			"event=create,image=" + strings.TrimSuffix(pulled, ":1"), "event=create,type=network", "event=connect,network=used",
			"event=connect,network={/networks/bridge Id}", "event=pause,container={/containers/paused/json Id}",
		}},
	} {
		for _, filter := range list.filters {
			ask := func(d *client) string {
				terms := map[string][]string{}
				for term := range strings.SplitSeq(filter, ",") {
					key, value, _ := strings.Cut(term, "=")
					if found := lookUp.FindStringSubmatch(value); found != nil {
						value = d.getJSON(found[1]).Get(found[2]).Str
					}
					terms[key] = append(terms[key], value)
				}
				got := d.get(list.path + "&filters=" + url.QueryEscape(rawjson.Encode(terms)))
				if got.Status != http.StatusOK {
					return http.StatusText(got.Status)
				}
				var names []string
				for _, name := range gjson.Get(got.Body, list.names).Array() {
					names = append(names, name.Str)
				}
				// The legacy builder's own containers have random names.
				return fmt.Sprint(sorted(slices.DeleteFunc(names, func(name string) bool { return strings.Contains(name, "_") })))
			}
			if got, want := ask(cluster), ask(one); got != want {
				t.Errorf("%s with %s gives\n%s, where one engine gives\n%s", list.path, filter, got, want)
			}
		}
	}
}

func buildAtTheOldest(t *testing.T, d *client, h *lab.Host) {
	files, err := exec.CommandContext(t.Context(), "tar", "-cC", dockerfile(t, "FROM "+busybox, "ENV A=1"), ".").Output()
	check(t, err)
	image := d.name("oldest-" + h.Name)
	query := url.Values{"t": {image}, "buildargs": {`{"constraint:node":"=` + h.Name + `"}`}}
	built := d.call(http.MethodPost, "/v1.24/build?"+query.Encode(), string(files), nil).finish()
	contains(t, built.Body, "Successfully built")
	equal(t, "the image's tags on "+h.Name, d.direct(h).tagsOf(image), []string{"latest"})
}

// buildAtTheEnds builds at the oldest and the newest version that today's clients can use, and has Compose use an image
// that both stores hold. The last host must have the containerd store.
func buildAtTheEnds(t *testing.T, d *client, hosts ...*lab.Host) {
	for _, version := range []string{"1.44", "1.55"} {
		for _, builder := range []string{"0", "1"} {
			image := d.name(version + "-" + builder)
			cmd := d.command("build", "--tag", image, dockerfile(t, "FROM "+busybox, `CMD ["echo", "`+image+`"]`))
			cmd.Env = append(cmd.Env, "DOCKER_API_VERSION="+version, "DOCKER_BUILDKIT="+builder)
			if out, err := cmd.CombinedOutput(); err != nil {
				t.Fatalf("the build of %s failed: %v\n%s", image, err, out)
			}
			equal(t, "the image's tags", d.tagsOf(image), []string{"latest"})
		}
	}
	sizes := func(d *client) string {
		return d.getJSON(`/images/json?manifests=1&filters={"reference":["sized"]}`).Get("0.[Size,Manifests.#.Size]").Raw
	}
	last := d.direct(hosts[len(hosts)-1])
	last.importFile("sized", []byte("sized"))
	await.Equal(t, "the sizes that docker images shows", sizes(last), func() string { return sizes(d) })

	services := []string{"services:"}
	for _, h := range hosts {
		const service = "  %s: {image: %s, network_mode: none, environment: ['constraint:node==%[1]s']}"
		services = append(services, fmt.Sprintf(service, h.Name, d.name("1.55-1")))
	}
	project := folderOf(t, "compose.yaml", strings.Join(services, "\n"))
	compose := []string{"compose", "--project-name", d.label, "--project-directory", project}
	up := func() []string {
		d.run(append(compose, "up", "--detach")...)
		return sorted(lines(d.run(append(compose, "ps", "--all", "--quiet")...)))
	}
	first := up()
	equal(t, "the containers after a second up", up(), first)
}
