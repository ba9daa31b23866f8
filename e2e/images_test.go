package e2e

import (
	"crypto/rand"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/lab"
)

func TestCommittedImageRunsEverywhereUnderOneID(t *testing.T) {
	c := sharedCluster(t)
	d := c.client(t)
	image := d.name("app")
	for _, maker := range c.Hosts { // each moves the tag, which the others then hold stale
		d.makeImage(maker, image, maker.Name)
		id := d.imageID(image)
		equal(t, "the ID on its own engine", d.direct(maker).imageID(image), id)
		for _, h := range c.Hosts {
			equal(t, "the mark on "+h.Name, d.markOn(h, image), maker.Name)
		}
		equal(t, "the IDs listed", d.run("images", "--quiet", "--no-trunc", image), id)
		equal(t, "the top of its history", lines(d.run("history", "--quiet", "--no-trunc", image))[0], id)
	}

	contains(t, d.run("rmi", image), "Untagged: "+image+":latest", "Deleted: ")
	for _, h := range c.Hosts {
		equal(t, "the tags left on "+h.Name, d.direct(h).tagsOf(image), nil)
	}
}

func TestSaveGathersImagesAndLoadBringsThemBack(t *testing.T) {
	c := sharedCluster(t)
	d := c.client(t)
	repository := d.name("app")
	var tags []string
	for _, h := range c.Hosts {
		tags = append(tags, repository+":"+h.Name)
		d.makeImage(h, repository+":"+h.Name, h.Name)
	}
	equal(t, "two tags saved", d.savedTags(d.try("save", tags[0], tags[2]).Stdout), []string{tags[0], tags[2]})
	equal(t, "an ID saved", d.savedTags(d.try("save", d.imageID(tags[1])).Stdout), nil)
	contains(t, d.refused("save", tags[0], repository+":absent"), "No such image: "+repository+":absent")
	archive := d.try("save", repository).Stdout
	equal(t, "the repository saved", d.savedTags(archive), tags)

	d.run(append([]string{"rmi"}, tags...)...)
	equal(t, "tags after rmi", d.tagsOf(repository), nil)
	contains(t, d.pipe(strings.NewReader(archive), "load").Stdout, "Loaded image: "+tags[0], "Loaded image: "+tags[2])
	for i, h := range c.Hosts {
		equal(t, "the mark of "+tags[i], d.markOn(c.Hosts[(i+1)%3], tags[i]), h.Name)
	}
}

var hexIDs = regexp.MustCompile(`\b[0-9a-f]{12}([0-9a-f]{52})?\b`)

// TestImageCommandsAnswerAsOneEngine plays one script to Engine 28 and to the cluster.
func TestImageCommandsAnswerAsOneEngine(t *testing.T) {
	c := sharedCluster(t)
	classic := c.Hosts[1]
	play := func(d *client, pin string) (transcript []string) {
		app, user := d.name("app"), d.name("user")
		say := func(args ...string) {
			r := d.try(args...)
			text := fmt.Sprintf("%s: %d %s%s", strings.Join(args, " "), r.Status, r.Stdout, r.Stderr)
			// A cluster does not list the layers that went with an image.
			text = strings.Join(slices.Compact(lines(hexIDs.ReplaceAllString(text, "ID"))), "\n")
			transcript = append(transcript, strings.ReplaceAll(text, d.label, "my"))
		}
		d.makeImage(classic, app+":1", d.label)
		id := d.imageID(app + ":1")
		for _, command := range [][]string{
			{"image", "inspect"}, {"history"}, {"rmi"}, {"rmi", "--force"}, {"tag", app}, {"commit"},
		} {
			say(append(command, d.name("absent:1"))...)
		}
		say("tag", app+":1", app+":2")
		say("images", "--format={{.Repository}}:{{.Tag}} {{.Digest}}", app)
		say("images", "--quiet", "--filter=since="+d.name("absent"))
		say("images", "--quiet", "--filter=colour=red")
		say("image", "inspect", "--format={{.RepoTags}} {{.RepoDigests}} {{.Config.Cmd}} {{len .RootFS.Layers}}", id)
		say("history", "--format={{.ID}} {{.CreatedBy}}", app+":2")
		say("rmi", id)
		say("rmi", app+":2")

		d.run("run", "--detach", "--name", user, "--network=none", "--stop-timeout=0", pin, app+":1", "sleep", "3000")
		say("rmi", app+":1")
		say("rmi", "--force", id)
		d.run("stop", user)
		say("rmi", id)
		d.run("rm", user)
		say("rmi", app+":1")
		say("rmi", id)
		return transcript
	}
	want := play(c.client(t).direct(classic), on(classic))
	equal(t, "the answers", play(c.client(t), on(c.Hosts[2])), want) // the container is not where its image was made
}

func TestForcedRemovalLeavesARunningContainerItsImage(t *testing.T) {
	c := sharedCluster(t)
	d := c.client(t)
	image := d.name("app")
	d.makeImage(c.Hosts[1], image, "kept")
	d.run("tag", image, image+":other")
	container := d.run("run", "--detach", "--network=none", on(c.Hosts[2]), image, "sleep", "3000")

	equal(t, "the report", lines(d.run("rmi", "--force", image+":other", image)),
		[]string{"Untagged: " + image + ":other", "Untagged: " + image + ":latest"})
	equal(t, "tags", d.tagsOf(image), nil)
	equal(t, "the container's files", d.run("exec", container, "cat", "/mark"), "kept")
}

func TestRemovalWithNoPruneKeepsTheParent(t *testing.T) {
	c := sharedCluster(t)
	d := c.client(t)
	parent, child := d.name("parent"), d.name("child")
	d.makeImage(c.Hosts[1], parent, d.label)
	id := d.imageID(parent)
	container := d.run("create", on(c.Hosts[1]), parent)
	d.run("commit", container, child)
	d.run("rm", container)

	equal(t, "the report for a parent", d.run("rmi", parent), "Untagged: "+parent+":latest")
	d.run("rmi", "--no-prune", child)
	equal(t, "the parent", d.imageID(id), id)
}

func TestImportedImageIsMountedCountedAndPruned(t *testing.T) {
	c := sharedCluster(t)
	d := c.client(t)
	image := d.name("data")
	id := d.importFile(image, []byte(d.label), "--change=LABEL "+d.label+"=1")
	equal(t, "the ID", d.imageID(image), id)
	for _, h := range c.Hosts[1:] { // Engine 20.10 mounts no images
		mount := "--mount=type=image,source=" + image + ",target=/data"
		equal(t, "the file on "+h.Name,
			d.run("run", "--rm", "--network=none", on(h), mount, busybox, "cat", "/data/file"), d.label)
	}

	usage := gjson.Get(d.call("GET", "/system/df?type=image", "", nil).finish().Body, `Images.#(Id=="`+id+`")#`).Array()
	if len(usage) != 1 || usage[0].Get("Size").Int() < int64(2*len(d.label)) {
		t.Errorf("df has %v, want the image once with the size of all its copies", usage)
	}

	equal(t, "a prune of dangling images", d.run("image", "prune", "--force", d.mine()), "Total reclaimed space: 0B")
	contains(t, d.run("image", "prune", "--force", "--all", d.mine()), "untagged: "+image+":latest", "deleted: "+id)
	for _, h := range c.Hosts {
		equal(t, "the images left on "+h.Name, d.direct(h).run("images", "--all", "--quiet", d.mine()), "")
	}
}

func TestImagesOutlastFailures(t *testing.T) {
	c := privateCluster(t, lab.HostSpec{Engine: lab.Classic}, lab.HostSpec{Engine: lab.Containerd})
	t.Run("a node cut in mid-transfer leaves no half state", func(t *testing.T) { testCutTransfer(t, c) })
	t.Run("an ID lasts through copies and a restart", func(t *testing.T) { testLastingIDs(t, c) })
}

// testLastingIDs makes images on the engines themselves, so that no record has their IDs.
func testLastingIDs(t *testing.T, c *cluster) {
	d := c.client(t)
	ids := map[string]string{}
	for i, maker := range c.Hosts {
		byID, byTag := maker.Name+"-by-id", maker.Name+"-by-tag"
		for _, image := range []string{byID, byTag} {
			ids[image] = d.direct(maker).importFile(image, []byte(image))
			d.awaitImage(image)
		}
		shortID := strings.TrimPrefix(ids[byID], "sha256:")[:12]
		for ref, id := range map[string]string{ids[byID]: ids[byID], shortID: ids[byID], byTag: ids[byTag]} {
			container := d.run("create", "--pull=never", on(c.Hosts[1-i]), ref, "nothing")
			equal(t, "the image of a container of "+ref, d.inspect(container, "{{.Image}} {{.Config.Image}}"), id+" "+ref)
		}
		equal(t, "containers by ancestor", len(d.ps("{{.ID}}", "--filter=ancestor="+byID)), 2)
	}

	c.manager.Kill()
	c.startManager(t, c.Hub)
	c.awaitHealthy(t, 2)
	for image, id := range ids {
		equal(t, "the ID of "+image, d.imageID(image), id)
	}
}

func testCutTransfer(t *testing.T, c *cluster) {
	d, source, target := c.client(t), c.Hosts[0], c.Hosts[1]
	noise := make([]byte, 32<<20)
	rand.Read(noise)
	d.direct(source).importFile("big", noise)
	d.awaitImage("big")
	onSource := func(command string) {
		args := strings.Fields(command)
		_, err := source.Output(t.Context(), args[0], args[1:]...)
		check(t, err)
	}
	received := func() int {
		text, err := target.Output(t.Context(), "cat", "/sys/class/net/eth0/statistics/rx_bytes")
		check(t, err)
		bytes, err := strconv.Atoi(text)
		check(t, err)
		return bytes
	}
	create := []string{"create", "--name=web", "--memory=1g", on(target), "big", "nothing"}

	// A slow link keeps the transfer going for a quarter of a minute.
	onSource("tc qdisc add dev eth0 root tbf rate 16mbit burst 128kb latency 100ms")
	for _, victim := range c.Hosts {
		before := received()
		creating := d.start(create...)
		await.Equal(t, "a megabyte's having arrived", true, func() bool { return received() > before+1<<20 })
		victim.Crash()
		creating.expect("copy image big:latest to node " + target.Name)
		equal(t, "status", creating.wait(), 1)

		c.awaitStatus(t, victim, "Unhealthy")
		check(t, victim.Boot(t.Context()))
		c.awaitHealthy(t, 2)
		equal(t, "images on the target", lines(d.direct(target).run("images", "--all", "--format={{.Repository}}")),
			[]string{"busybox"})
		equal(t, "containers", d.ps("{{.Names}}"), nil)
	}
	onSource("tc qdisc delete dev eth0 root")
	d.run(create...)
}
