package spec_test

import "testing"

func TestOnlyAReaperLosesTheManagersSocket(t *testing.T) {
	const run, reaper = `"org.testcontainers.sessionId":"1"`, `"org.testcontainers.ryuk":"true"`
	for _, test := range []struct{ labels, source, want string }{
		{run + "," + reaper, "/data/shoal.sock", "/var/run/docker.sock"},
		{run + "," + reaper, "/run/user/1000/docker.sock", "/run/user/1000/docker.sock"},
		{run, "/data/shoal.sock", "/data/shoal.sock"},
		{reaper, "/data/shoal.sock", "/data/shoal.sock"}, // nothing keeps its run on its node
	} {
		c := parse(t, `"Labels":{`+test.labels+`},"HostConfig":{"Binds":["`+test.source+`:/var/run/docker.sock:ro","/a:/b"]}`)
		c.GiveReaperItsNodesSocket()
		expect(t, "the bind", sent(c, "HostConfig.Binds.0").Str, test.want+":/var/run/docker.sock:ro")
		expect(t, "the paths", c.HostPaths(), []string{test.want, "/a"})
	}
}
