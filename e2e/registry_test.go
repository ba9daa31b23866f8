package e2e

import (
	"bytes"
	"encoding/base64"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/docker/docker/api/types/registry"
)

// withOwnLogins returns the same client with a configuration, and so credentials, of its own.
func (d *client) withOwnLogins() *client { return d.via(d.host, "--config", d.t.TempDir()) }

func (d *client) login(server, password string) result {
	d.t.Helper()
	return d.pipe(strings.NewReader(password), "login", "--username", registryUser, "--password-stdin", server)
}

var reportedDigest = regexp.MustCompile(`digest: (sha256:[0-9a-f]{64})`)

func TestPrivateRegistry(t *testing.T) {
	c := sharedCluster(t)
	server := c.startPrivateRegistry(t)
	d, stranger := c.client(t).withOwnLogins(), c.client(t).withOwnLogins()
	contains(t, d.login(server, "wrong").Stderr, "401 Unauthorized")
	contains(t, d.login(server, registryPassword).Stdout, "Login Succeeded")

	// Each engine pushes a tag that it alone has.
	repository := server + "/" + d.name("app")
	var versions, tags []string
	for _, h := range c.Hosts {
		versions, tags = append(versions, h.Name), append(tags, repository+":"+h.Name)
		d.makeImage(h, repository+":"+h.Name, h.Name)
	}
	contains(t, stranger.refused("push", tags[0]), "no basic auth credentials")
	contains(t, d.refused("push", repository+":absent"), "does not exist")
	contains(t, d.run("push", tags[0]), "The push refers to repository ["+repository+"]",
		"Pushed", versions[0]+": digest: ")
	digests := reportedDigest.FindAllStringSubmatch(d.run("push", "--all-tags", repository), -1)
	if len(digests) != len(tags) {
		t.Fatalf("a push of all tags reported %q", digests)
	}
	removeAll := append([]string{"rmi"}, tags...)
	d.run(removeAll...)

	// A run pulls with the client's credentials, and after that nobody needs any.
	contains(t, stranger.refused("run", "--name", d.name("web"), tags[0]), "no basic auth credentials")
	wrong, err := registry.EncodeAuthConfig(registry.AuthConfig{
		Username: registryUser, Password: "wrong", ServerAddress: server,
	})
	check(t, err)
	refused := d.call("POST", "/images/create?fromImage="+tags[0], "",
		map[string][]string{registry.AuthHeader: {wrong}}).finish()
	contains(t, strings.ToLower(refused.Body), "unauthorized")
	first := d.try("run", "--name", d.name("web"), "--network=none", on(c.Hosts[1]), tags[0])
	equal(t, "output", first.Stdout, versions[0]+"\n")
	contains(t, first.Stderr, "Pull complete")
	d.run("rm", d.name("web"))
	pinned := repository + "@" + digests[0][1]
	for _, h := range c.Hosts {
		equal(t, "the mark by digest on "+h.Name, stranger.markOn(h, pinned), versions[0])
	}
	equal(t, "the digests listed", d.run("image", "inspect", "--format={{.RepoDigests}}", tags[0]), "["+pinned+"]")
	equal(t, "rmi of a digest", d.run("rmi", pinned), "Untagged: "+pinned)
	equal(t, "the mark by tag", stranger.markOn(c.Hosts[2], tags[0]), versions[0])

	contains(t, d.run("pull", "--all-tags", repository), "Status: Downloaded newer image for "+repository)
	equal(t, "tags pulled", d.tagsOf(repository), versions)
	d.run(removeAll...)

	auth, err := registry.EncodeAuthConfig(registry.AuthConfig{
		Username: registryUser, Password: registryPassword, ServerAddress: server,
	})
	check(t, err)
	described := d.call("GET", "/distribution/"+tags[1]+"/json", "",
		map[string][]string{registry.AuthHeader: {auth}}).finish()
	contains(t, described.Body, digests[1][1])
	contains(t, d.refused("search", server+"/app"), "404") // this registry has no index, and the engine says so

	basic := base64.StdEncoding.EncodeToString([]byte(registryUser + ":" + registryPassword))
	header := auth[:56] // up to the password, after which clients differ
	folders := []string{filepath.Join(c.Hub.Dir, "manager")}
	for _, h := range c.Hosts {
		folders = append(folders, filepath.Join(h.Dir, "agent"))
	}
	for _, folder := range folders {
		for _, path := range []string{folder, folder + ".log"} {
			equal(t, "files with credentials", filesWith(t, path, registryPassword, basic, header), nil)
		}
	}
}

func TestImagePulledIntoTheContainerdStore(t *testing.T) {
	c := sharedCluster(t)
	d, classic, containerd := c.client(t), c.Hosts[1], c.Hosts[2]
	repository := c.startRegistry(t) + "/" + d.name("app")
	image := repository + ":1"
	d.makeImage(classic, image, d.label)
	pinned := repository + "@" + reportedDigest.FindStringSubmatch(d.run("push", image))[1]
	d.run("rmi", image)

	// It shares a layer with the busybox that was loaded there, which can spoil its archive.
	equal(t, "the mark where it is pulled", d.run("run", "--rm", "--network=none", on(containerd), image), d.label)
	id := d.imageID(image)
	contains(t, d.direct(classic).pipe(strings.NewReader(d.try("save", image).Stdout), "load").Stdout,
		"Loaded image: "+image)
	equal(t, "the mark by digest", d.run("run", "--rm", "--network=none", on(c.Hosts[0]), pinned), d.label)
	equal(t, "the mark by tag", d.run("run", "--rm", "--network=none", on(classic), image), d.label)
	equal(t, "the IDs listed", d.run("images", "--quiet", "--no-trunc", image), id)
	d.run("rmi", image)

	// That store takes a repository's tags away with its digest.
	d.run("run", "--rm", "--network=none", on(containerd), image)
	contains(t, d.run("rmi", pinned), "Untagged: "+image)
	contains(t, d.refused("rmi", image), "No such image")
}

// filesWith returns the files at or under root that hold any of the secrets.
func filesWith(t *testing.T, root string, secrets ...string) (paths []string) {
	t.Helper()
	check(t, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		content, err := os.ReadFile(path)
		for _, secret := range secrets {
			if bytes.Contains(content, []byte(secret)) {
				paths = append(paths, path)
			}
		}
		return err
	}))
	return paths
}
