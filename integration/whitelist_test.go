package integration

import (
	"net/http"
	"slices"
	"testing"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
)

func TestWhitelistCannotExclude(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 2)
	c.TryCreate("-e whitelist:node!=n1").Refuses(http.StatusBadRequest, "cannot exclude", "constraint:node!=NAME")

	classic := rig.NewCluster(t, 2, "--classic")
	equal(t, "the node with --classic", classic.NodeOf(classic.Create("-e whitelist:node!=n1")), "n1")
}

func TestContainerWithAnExcludingWhitelistIsStillReplaced(t *testing.T) {
	t.Parallel()
	c := tasks(t, rig.NewCluster(t, 2, append([]string{"--classic"}, shortGrace...)...))
	c.Run(movableOnN1 + "--name web -e whitelist:node!=n1|n2")
	c.Stop()
	c.Args = slices.DeleteFunc(c.Args, func(arg string) bool { return arg == "--classic" })
	c.Start()
	c.AwaitHealthy(2)

	c.TakeDown(c.Engines[0])
	c.awaitOn("web", "n2", "running")
}
