package e2e

import (
	"strings"

	"github.com/shoal-cluster/shoal/internal/testkit/lab"
)

func ansibleJob(j *job) {
	play := func(book, release string) string {
		out := j.tool("ansible-playbook", book, "--diff", "-e", "ansible_python_interpreter=/usr/bin/python3",
			"-e", "image="+j.remoteApp, "-e", "release="+release)
		var changed []string
		for _, task := range strings.Split(out, "TASK [")[1:] {
			if name, rest, _ := strings.Cut(task, "]"); strings.Contains(rest, "\nchanged: ") {
				changed = append(changed, name)
			}
		}
		return strings.Join(changed, ", ")
	}
	j.deploy(func(release string) string { return play("up.yml", release) },
		"pulled image, built image, network, volume, store, web, watcher")
	j.expect("the last run changed", play("down.yml", ""), "containers, network, volume, images")
}

func openTofuJob(j *job) {
	tofu := func(verb, release string) string {
		out := j.tool("tofu", verb, "-auto-approve", "-no-color", "-var=image="+j.remoteApp, "-var=release="+release)
		return strings.Join(sorted(matches(`(?m)^  # docker_\w+\.(\w+) (?:will|must) be `, out)), ", ")
	}
	j.tool("tofu", "init", "-plugin-dir", lab.Tool("suite/plugins"))
	const all = "back, built, data, pulled, store, watcher, web"
	j.deploy(func(release string) string { return tofu("apply", release) }, all)
	j.expect("the uploaded file", j.d.run("exec", "watcher", "cat", "/www/uploaded"), "uploaded")
	j.expect("destroy removed", tofu("destroy", "2"), all)
}

// deploy applies the stack that Ansible and OpenTofu both describe: twice as it is, and then twice with a change to
// one container. The function apply returns the names of what the tool changed.
func (j *job) deploy(apply func(release string) string, all string) {
	containers := func() string {
		return j.d.run("inspect", "--format={{.Name}} {{.Id}} {{.State.StartedAt}}", "store", "watcher", "web")
	}
	j.expect("the first run changed", apply("1"), all)
	j.expectIn("c", "store")
	j.expectIn("b", "watcher")
	j.expect("web serves", j.page("8081"), "stored")
	chosen := j.d.inspect("watcher", `{{(index .NetworkSettings.Ports "80/tcp" 0).HostPort}}`)
	j.expect("watcher serves", j.page(chosen), "watching")
	for _, name := range []string{"store", "watcher", "web"} {
		j.note(name+"'s environment", strings.Join(sorted(lines(j.d.inspect(name, `{{join .Config.Env "\n"}}`))), " "))
		j.note(name+"'s ports and mounts", j.d.inspect(name,
			"{{range $port, $to := .HostConfig.PortBindings}}{{$port}} {{json $to}} {{end}}"+
				"{{json .HostConfig.Binds}} {{json .HostConfig.Mounts}}"))
	}

	before := containers()
	j.expect("the second run changed", apply("1"), "")
	equal(j.t, "the containers after it", containers(), before)

	j.expect("a new release changed", apply("2"), "web")
	j.expect("web then serves", j.page("8081"), "stored")
	j.expect("its second run changed", apply("2"), "")
}
