package integration

import (
	"net/http"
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
