package e2e

import (
	"os"
	"path/filepath"
	"strings"
)

func actJob(j *job) {
	j.commit()
	j.withSocket("act", func() string {
		return j.tool("ACT_DISABLE_VERSION_CHECK=1", "act", "--platform=ubuntu-latest=runner", "--pull=false",
			"--no-cache-server")
	}, "the action read checked-out", "checked-out, db 1, cache 1", "checked-out, db 2, cache 2")
	j.d.run("volume", "rm", "act-toolcache") // act keeps it for the next run.
}

func gitlabJob(j *job) {
	j.commit()
	j.d.run("build", "--tag=wait-for-it", "testdata/tools/images/wait-for-it")
	j.withSocket("gitlab", func() string {
		return j.tool("gitlab-ci-local", "--helper-image=runner", "--wait-image=wait-for-it",
			"--volume=/var/run/docker.sock:/var/run/docker.sock")
	}, "checked-out, db 1, cache 1", "checked-out, db 2, cache 2")
	j.expect("the artifact", j.file("artifact"), "checked-out")
}

func devcontainersJob(j *job) {
	// The CLI has no switch against fetching this list, but a fresh copy in its cache keeps it from trying.
	j.tool("sh", "-ec", `cache=$TMPDIR/devcontainercli-root; mkdir "$cache"; echo {} >"$cache/control-manifest.json"`)
	up := func(folder string, flags ...string) string {
		out := j.tool(append([]string{"devcontainer", "up", "--workspace-folder", folder}, flags...)...)
		return strings.Join(matches(`"outcome":"success","containerId":"(\w+)"`, out), "")
	}
	run := func(folder string, command ...string) string {
		out := j.tool(append([]string{"devcontainer", "exec", "--workspace-folder", folder}, command...)...)
		return strings.TrimSpace(out)
	}
	first := up("single")
	j.expectIn("c", first)
	j.expect("the workspace was given", j.file("single/built"), "from the Dockerfile")
	j.expect("the port serves", j.page("8083"), "created")
	equal(j.t, "the container after a second up", up("single"), first)
	j.withSocket("dev", func() string { return run("single", "use-socket", "dev") })
	rebuilt := up("single", "--remove-existing-container")
	j.expect("the volume after a rebuild", j.page("8083"), "created\ncreated")
	j.d.run("rm", "--force", rebuilt)
	j.d.run("volume", "rm", "history")

	first = up("compose")
	j.expectIn("b", "dev-db-1")
	j.expect("the other service says", run("compose", "wget", "-qO-", "db"), "db")
	equal(j.t, "the service after a second up", up("compose"), first)
	j.d.run("compose", "--project-name=dev", "down", "--volumes", "--timeout=0")
}

// withSocket checks a run in which a container calls testdata/tools/use-socket with this name, and in which
// other scripts see more. The container must find a bystander on every node, and the tag that it set must last.
func (j *job) withSocket(name string, run func() string, more ...string) {
	j.t.Helper()
	var bystanders []string
	for _, zone := range zones {
		bystanders = append(bystanders, "bystander-"+zone)
		j.d.idle("--name=bystander-"+zone, "--env=constraint:zone=="+zone)
	}
	j.expectSaw(run(), append(more, name+" built release 1", name+" built release 2", name+" was served release 2",
		name+" listed "+strings.Join(bystanders, " "))...)
	for _, zone := range zones {
		j.expect("the job's image in zone "+zone,
			j.d.run("run", "--rm", "--env=constraint:zone=="+zone, "job-"+name, "cat", "/release"), "release 2")
	}
	j.d.run(append([]string{"rm", "--force"}, bystanders...)...)
}

// commit makes the job's folder a repository, as CI tools expect.
func (j *job) commit() {
	j.tool("sh", "-ec", `git init --initial-branch=main; git add .
		git config user.name Ann; git config user.email ann@example.invalid; git commit --message=First`)
}

func (j *job) file(name string) string {
	j.t.Helper()
	content, err := os.ReadFile(filepath.Join(j.dir, name))
	check(j.t, err)
	return strings.TrimSpace(string(content))
}
