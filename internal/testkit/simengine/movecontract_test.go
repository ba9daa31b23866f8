package simengine_test

import (
	"archive/tar"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/docker/docker/pkg/stdcopy"
	"github.com/tidwall/gjson"
)

// moveContract has what it takes to make a container or a volume again on another engine.
var moveContract = []behaviour{
	{"volumes are folders", func(s session) {
		folder := s.call("POST /volumes/create", `{"Name":"files"}`).is(201).get("Mountpoint")
		s.call("GET /info").has("DockerRootDir", strings.TrimSuffix(folder, "/volumes/files/_data"))
		s.check(os.WriteFile(filepath.Join(folder, "direct"), []byte("from the host"), 0o600))
		s.create("writer", `"HostConfig":{"Mounts":[{"Type":"volume","Source":"files","Target":"/d"}]}`)
		s.create("reader", `"HostConfig":{"Binds":["files:/mnt/in:ro,z"]}`)
		s.inspect("reader").has("Mounts.0.[Type,Name,Source,Destination,RW]",
			fmt.Sprintf(`["volume","files",%q,"/mnt/in",false]`, folder))

		s.call("PUT /containers/writer/archive?path=/", s.archive("d/sub/note=kept")).is(200)
		if content, err := os.ReadFile(filepath.Join(folder, "sub", "note")); string(content) != "kept" {
			s.t.Errorf("the folder has %q, %v", content, err)
		}
		s.call("GET /containers/reader/archive?path=/mnt").
			holds("", "mnt/ mnt/in/ mnt/in/direct=from the host mnt/in/sub/ mnt/in/sub/note=kept")
		s.call("GET /containers/reader/export").holds("mnt", "mnt/ mnt/in/")
		s.call("GET /containers/reader/changes").hasAll("#.Path", "/mnt", "/mnt/in")
		s.call("PUT /containers/reader/archive?path=/mnt/in", s.archive("more=")).
			refuses(on(s, 20, 500, 400), "mounted volume is marked read-only")

		for _, made := range []string{"containers/writer", "containers/reader", "volumes/files"} {
			s.call("DELETE /" + made).is(204)
		}
		if _, err := os.Stat(filepath.Dir(folder)); !errors.Is(err, fs.ErrNotExist) {
			s.t.Errorf("looking for the folder of a removed volume gave %v", err)
		}
	}},
	{"files of a container", func(s session) {
		id, since := s.create("box"), now()
		size := func() int { n, _ := strconv.Atoi(s.call("GET /containers/box/json?size=1").get("SizeRw")); return n }
		empty := size()
		s.call("GET /containers/box/changes").is(200).says("null\n")
		s.call("PUT /containers/box/archive?path=/etc", s.archive("app/", "app/conf=hello", "app/to>conf")).is(200)

		s.call("GET /containers/box/changes").hasAll("#.[Path,Kind]",
			`["/etc",0]`, `["/etc/app",1]`, `["/etc/app/conf",1]`, `["/etc/app/to",1]`)
		// With containerd's store, an engine counts whole blocks.
		if grown := size() - empty; grown < len("helloconf") || s.major != 29 && size() != len("helloconf") {
			s.t.Errorf("SizeRw grew by %d from %d", grown, empty)
		}
		s.call("GET /containers/json?all=1&size=1").has("0.SizeRw", strconv.Itoa(size()))
		s.call("GET /containers/box/archive?path=/etc/app").holds("", "app/ app/conf=hello app/to>conf")
		s.call("GET /containers/box/archive?path=/etc/app/.").holds("", "./ ./conf=hello ./to>conf")
		s.call("GET /containers/box/export").holds("etc/app", "etc/app/ etc/app/conf=hello etc/app/to>conf")
		s.call("GET /events?since="+since+"&until="+now()+"&"+filter("container", id)).
			has("..#.Action", `["extract-to-dir","archive-path","archive-path","export"]`)

		s.call("GET /containers/box/archive?path=/").holds("/etc/app/c", "/etc/app/conf=hello")
		for _, name := range []string{"app", "app/conf"} {
			header, err := tar.NewReader(strings.NewReader(s.call("GET /containers/box/archive?path=/etc/" + name).body)).Next()
			s.check(err)
			if header.Mode&0o7777 != archivedMode || !header.ModTime.Equal(archivedTime) || header.Uid != archivedOwner() {
				s.t.Errorf("%s came back as %+v", name, header)
			}
		}
		for _, method := range []string{"GET", "HEAD"} {
			got := s.call(method + " /containers/box/archive?path=/etc/app/to").is(200)
			stat, err := base64.StdEncoding.DecodeString(got.response.Header.Get("X-Docker-Container-Path-Stat"))
			s.check(err)
			got.body = string(stat)
			got.has("[name,size,linkTarget]", `["to",4,"/etc/app/conf"]`)
		}
		for _, method := range []string{"GET", "PUT"} {
			s.call(method+" /containers/box/archive?path=/absent").
				refuses(404, "Could not find the file /absent in container box")
		}
		s.call("PUT /containers/box/archive?path=/etc/app/conf", s.archive("a=")).
			refuses(on(s, 20, 500, 400), "extraction point is not a directory")
		s.create("sealed", `"HostConfig":{"ReadonlyRootfs":true}`)
		s.call("PUT /containers/sealed/archive?path=/", s.archive("a=")).
			refuses(on(s, 20, 500, 400), "container rootfs is marked read-only")
	}},
	{"anonymous volumes", func(s session) {
		s.create("owner", `"Volumes":{"/a":{},"/named":{}}`,
			`"HostConfig":{"Binds":["named:/named","/b"],"Mounts":[{"Type":"volume","Target":"/c"}]}`)
		mounts := s.inspect("owner").hasAll("Mounts.#.Destination", "/a", "/b", "/c", "/named").
			has(`Mounts.#(Type=="volume")#|#`, "4")
		kept := mounts.get(`Mounts.#(Destination=="/a").Name`)
		s.call("GET /volumes/"+kept).has("Labels", on(s, 20, "", `{"com.docker.volume.anonymous":""}`))

		s.create("heir", `"Volumes":{"/a":{}}`, `"HostConfig":{"VolumesFrom":["owner:ro"],"Binds":["named:/b"]}`)
		s.inspect("heir").has("HostConfig.VolumesFrom", `["owner:ro"]`).has(`Mounts.#(Destination=="/a").Name`, kept).
			hasAll("Mounts.#.[Destination,RW]", `["/a",false]`, `["/b",true]`, `["/c",false]`, `["/named",false]`)
		s.call("DELETE /containers/heir?v=1").is(204)

		// To a container that names it, a volume is not anonymous.
		s.create("namer", `"HostConfig":{"Binds":["`+kept+`:/a"]}`)
		s.call("DELETE /containers/owner?v=1").is(204)
		s.call("DELETE /containers/namer?v=1").is(204)
		s.run("brief", sleeper, `"Volumes":{"/a":{}}`, `"HostConfig":{"AutoRemove":true,"Binds":["named:/named"]}`)
		s.call("GET /containers/brief/changes").hasAll("#.Path", "/a", "/named")
		removal := s.open("POST /containers/brief/wait?condition=removed")
		s.call("POST /containers/brief/kill").is(204)
		s.read(removal).is(200)
		s.call("GET /volumes").hasAll("Volumes.#.Name", kept, "named")

		s.call("POST /containers/create", busybox(`"HostConfig":{"Binds":["named:/d"],`+
			`"Mounts":[{"Type":"volume","Target":"/d"}]}`)).refuses(400, "Duplicate mount point: /d")
		s.call("DELETE /volumes/" + kept).is(204)
		s.call("DELETE /volumes/named").is(204)
	}},
	{"links", func(s session) {
		id := s.create("db")
		s.create("cache")
		s.create("app", `"HostConfig":{"Links":["db:store","cache"]}`)
		s.inspect("app").hasAll("HostConfig.Links", "/db:/app/store", "/cache:/app/cache")
		s.inspect("app/store").has("Id", id).has("Name", "/db")
		names := func() answer { return s.call("GET /containers/json?all=1&" + filter("id", id)) }
		names().has("0.Names", `["/app/store","/db"]`)
		s.call("GET /containers/json?all=1&"+filter("name", "store")).has("#", "0")

		s.call("POST /containers/db/rename?name=base").is(204)
		s.call("POST /containers/app/rename?name=web").is(204)
		s.call("DELETE /containers/cache").is(204)
		s.inspect("web").hasAll("HostConfig.Links", "/base:/web/store", "/cache:/web/cache")
		s.call("DELETE /containers/web").is(204)
		names().has("0.Names", `["/base"]`)
	}},
	{"shared namespaces and aliases", func(s session) {
		id := s.create("pod", `"Hostname":"given"`)
		s.inspect("pod").has("Config.Hostname", "given")
		s.create("side", `"HostConfig":{"NetworkMode":"container:pod","PidMode":"container:pod","IpcMode":"container:pod"}`)
		s.inspect("side").has("HostConfig.NetworkMode", "container:"+id).has("HostConfig.PidMode", "container:"+id).
			has("HostConfig.IpcMode", "container:"+id).has("NetworkSettings.Networks", "{}")

		for _, name := range []string{"front", "rear"} {
			s.call("POST /networks/create", `{"Name":"`+name+`"}`).is(201)
			s.t.Cleanup(func() { s.call("DELETE /networks/" + name) })
		}
		s.create("member", `"HostConfig":{"NetworkMode":"front","Links":["absent:db"]}`,
			`"NetworkingConfig":{"EndpointsConfig":{"front":{"Aliases":["www"],"Links":["absent:db"]}}}`)
		s.call("POST /networks/rear/connect", `{"Container":"member","EndpointConfig":{"Aliases":["api"]}}`).is(200)
		s.inspect("member").has("HostConfig.Links", "").has("NetworkSettings.Networks.front.Links", `["absent:db"]`).
			has("NetworkSettings.Networks.[front.Aliases.0,rear.Aliases.0]", `["www","api"]`)
	}},
	{"restart policy", func(s session) {
		s.create("keen", `"HostConfig":{"RestartPolicy":{"Name":"on-failure","MaximumRetryCount":3}}`)
		s.call("POST /containers/keen/update", `{"CpuShares":512,"RestartPolicy":{}}`).is(200)
		s.inspect("keen").has("HostConfig.RestartPolicy", `{"Name":"on-failure","MaximumRetryCount":3}`)
		s.call("POST /containers/keen/update", `{"RestartPolicy":{"Name":"no"}}`).is(200)
		s.inspect("keen").has("HostConfig.RestartPolicy", `{"Name":"no","MaximumRetryCount":0}`)
		s.create("brief", `"HostConfig":{"AutoRemove":true}`)
		s.call("POST /containers/brief/update", `{"RestartPolicy":{"Name":"always"}}`).
			refuses(409, "Restart policy cannot be updated because AutoRemove is enabled for the container")
	}},
	{"logs of several runs", func(s session) {
		s.create("again", script("echo one; echo two"), `"Labels":{"a":"b c","d":"e"}`,
			`"HostConfig":{"LogConfig":{"Config":{"labels":"d,a"}}}`)
		logs := func(query string) answer { return s.call("GET /containers/again/logs?stdout=1&" + query).is(200) }
		logs("").prints("", "")
		var second string
		for range 2 {
			second = now()
			s.call("POST /containers/again/start").is(204)
			s.call("POST /containers/again/wait").is(200)
		}
		logs("follow=1").prints("one\ntwo\none\ntwo\n", "")
		logs("tail=3").prints("two\none\ntwo\n", "")
		logs("since="+second).prints("one\ntwo\n", "")
		logs("tail=1&details=1").prints("a=b+c,d=e two\n", "")
		var line strings.Builder
		_, err := stdcopy.StdCopy(&line, io.Discard, strings.NewReader(logs("tail=1&details=1&timestamps=1").body))
		s.check(err)
		if !regexp.MustCompile(`^[-\d]{10}T[:\d]{8}\.\d{9}Z a=b\+c,d=e two\n$`).MatchString(line.String()) {
			s.t.Errorf("the line is %q", &line)
		}
		s.create("mute", `"HostConfig":{"LogConfig":{"Type":"none"}}`)
		s.call("GET /containers/mute/logs?stdout=1").refuses(501, "configured logging driver does not support reading")
	}},
	{"wait and attach while stopped", func(s session) {
		wait := func(condition string) string { return "POST /containers/job/wait?condition=" + condition }
		s.run("job", script("echo hi; exit 3"))
		s.call(wait("")).has("StatusCode", "3")
		s.call(wait("not-running")).has("StatusCode", "3")

		exit, stream := s.open(wait("next-exit")), s.hijack(true, "POST /containers/job/attach?stream=1&stdout=1")
		s.call("POST /containers/job/start").is(204)
		stream.converse("").prints("hi\n", "")
		s.read(exit).has("StatusCode", "3")

		// The removal ends a wait for a run that will now never come.
		exit, removal := s.open(wait("next-exit")), s.open(wait("removed"))
		s.call("DELETE /containers/job").is(204)
		s.read(exit).has("StatusCode", "3")
		s.read(removal).has("StatusCode", "3")
	}},
}

const archivedMode = 0o2750

var archivedTime = time.Unix(1e9, 0)

// archivedOwner is somebody else where the test can give files away.
func archivedOwner() int {
	if uid := os.Geteuid(); uid != 0 {
		return uid
	}
	return 1234
}

func (s session) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

// archive packs entries that are written as FOLDER/, FILE=CONTENT or LINK>TARGET.
func (s session) archive(entries ...string) string {
	s.t.Helper()
	var archive strings.Builder
	w := tar.NewWriter(&archive)
	for _, entry := range entries {
		name, content, _ := strings.Cut(entry, "=")
		header := &tar.Header{Mode: archivedMode, ModTime: archivedTime, Uid: archivedOwner(), Size: int64(len(content))}
		if header.Name, header.Linkname, _ = strings.Cut(name, ">"); header.Linkname != "" {
			header.Typeflag = tar.TypeSymlink
		}
		s.check(w.WriteHeader(header))
		_, err := io.WriteString(w, content)
		s.check(err)
	}
	s.check(w.Close())
	return archive.String()
}

// holds checks the entries of an archive whose names have a prefix. They are written as for [session.archive].
func (a answer) holds(prefix, want string) {
	a.t.Helper()
	var got []string
	for r := tar.NewReader(strings.NewReader(a.is(200).body)); ; {
		header, err := r.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		content, readErr := io.ReadAll(r)
		switch err := errors.Join(err, readErr); {
		case err != nil:
			a.t.Fatalf("%s: %v", a, err)
		case !strings.HasPrefix(header.Name, prefix):
		case header.Typeflag == tar.TypeReg:
			got = append(got, header.Name+"="+string(content))
		case header.Typeflag == tar.TypeSymlink:
			got = append(got, header.Name+">"+header.Linkname)
		default:
			got = append(got, header.Name)
		}
	}
	if strings.Join(got, " ") != want {
		a.t.Errorf("%s: the archive has %q, want %s", a, got, want)
	}
}

// hasAll checks the list at a gjson path, in any order.
func (a answer) hasAll(path string, want ...string) answer {
	a.t.Helper()
	var got []string
	for _, value := range gjson.Get(a.body, path).Array() {
		got = append(got, value.String())
	}
	if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		a.t.Errorf("%s: %s is %q, want %q", a, path, got, want)
	}
	return a
}
