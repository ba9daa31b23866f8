package integration

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
)

func tokenOf(url string) string {
	token, _, _ := strings.Cut(url, "@")
	return token
}

func TestRotationVoidsTheOldTokenAndLosesNoNode(t *testing.T) {
	t.Parallel()
	c := rig.NewManagedCluster(t, 3, 1)
	old := c.JoinURL()
	_, replicas := c.Roles()
	rotated := rig.Shoal(t, "token", "--rotate", "--data-dir", replicas[0].Dir).Output()
	if tokenOf(rotated) == tokenOf(old) {
		t.Fatal("the token is the same")
	}
	for _, m := range c.Managers() {
		await.Equal(t, "each manager's token", tokenOf(rotated), func() string { return tokenOf(m.JoinURL()) })
	}
	// The command writes that replica's token itself. Only a later write shows that the replica has heard.
	c.NewContext("ada")
	replicas[0].AwaitLog("Serving the Docker API to contexts")

	late := rig.Join(t, old, rig.NewEngine(t, simengine.Options{Name: "late"}))
	awaitFinding(t, c.Manager, "token", "rotated")
	awaitOwnFinding(t, late, "token", "rotated")
	failingCommand(t, "health", "--data-dir", late.Dir)
	late.Stop()
	await.Equal(t, "findings once it has stopped", "[]", func() string {
		return c.Call("GET /shoal/v1/doctor").Get("@ugly")
	})
	rig.Join(t, rotated, rig.NewEngine(t, simengine.Options{Name: "new"}))
	c.Agents[0].Stop()
	c.AwaitState("n1", rig.Unhealthy)
	c.Agents[0].Start() // with the old URL
	c.AwaitState("n1", rig.Healthy)
	c.AwaitState("new", rig.Healthy)
	equal(t, "nodes", len(c.Nodes()), 2)

	// A further manager's own engine comes in without any join token.
	fourth := rig.NewManager(t, c.ManagerURL(), "--engine", rig.NewEngine(t, simengine.Options{Name: "own"}).URL())
	fourth.Start()
	c.AwaitState("own", rig.Healthy)
	await.Equal(t, "its token", tokenOf(rotated), func() string { return tokenOf(fourth.JoinURL()) })
}

func TestRotationOutlivesARestartAndReachesTheJoinFile(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "url")
	c := rig.NewGossipCluster(t, 0, "--join-file", file)
	rotated := rig.Shoal(t, "token", "--rotate", "--data-dir", c.Dir).Output()
	await.Equal(t, "the file", rotated+"\n", func() string {
		text, _ := os.ReadFile(file)
		return string(text)
	})
	c.Stop()
	equal(t, "the token of a stopped manager", c.JoinURL(), rotated)
	_, stderr := failingCommand(t, "token", "--rotate", "--data-dir", c.Dir,
		"-H", rig.NewGossipCluster(t, 0).Docker.DaemonHost())
	wantPrinted(t, stderr, "another cluster")
	c.Start()

	saved := filepath.Join(t.TempDir(), "as Notepad saves it")
	rig.Check(t, os.WriteFile(saved, []byte("\ufeff\r\n "+rotated+" \r\n"), 0o600))
	rig.Join(t, "--join-file="+saved, rig.NewEngine(t, simengine.Options{}))
	c.AwaitHealthy(1)
}

func TestManagerDropsARotationThatItsPrimaryLacks(t *testing.T) {
	t.Parallel()
	c := rig.NewManagedCluster(t, 3, 0)
	primary, replicas := c.Roles()
	replicas[0].Stop()
	rig.Check(t, os.WriteFile(filepath.Join(replicas[0].Dir, "rotation"), []byte("after-the-backup"), 0o600))
	replicas[0].Start()
	await.Equal(t, "its token", tokenOf(primary.JoinURL()), func() string { return tokenOf(replicas[0].JoinURL()) })
}
