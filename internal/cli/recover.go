package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/shoal-cluster/shoal/internal/manager/member"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/store/datadir"
)

func newRecoverCommand(con *console) *cobra.Command {
	var dataDir dataDirFlag
	return withFlags(&cobra.Command{
		Use:   "recover",
		Short: "Make one surviving manager the cluster's only one",
		Long: `Make the stopped manager in the data folder the cluster's only one.

Use it when so many managers are gone for good that the rest have no quorum. If
they can be started again, do that instead: it loses nothing. Of several survivors,
choose the one that ran last, since a change that never reached it is lost.

Stop every manager first. The others must stay stopped: a majority of them would
carry on as a second cluster, on the same engines. Each can rejoin, as the same
node, if it is started with what "shoal token --manager" prints afterwards.

A revocation may be among the lost changes, so contexts and the join token do not
work until "shoal context reinstate" and "shoal token --reinstate" say that they may.

If this manager was not running when the others were lost, it may have missed a
stop too. The reschedulable containers of a node that is down then wait for it.
After "docker node rm" they are made elsewhere, and left for you to start.

Containers keep running, and agents need no change. A copy of the old store is
kept in the data folder. If this is interrupted, run it again.`,
		Example: "  shoal recover && shoal manage",
		Args:    cobra.NoArgs,
		RunE:    func(*cobra.Command, []string) error { return recoverManager(con, dataDir) },
	}, dataDir.register)
}

func recoverManager(con *console, dataDir dataDirFlag) error {
	dir, err := dataDir.open(datadir.Open)
	if err != nil {
		return err
	}
	keys, err := dir.Keys()
	if err != nil {
		return member.DataDirError(err)
	}
	id, authority, err := keys.Parse()
	if err != nil {
		return err
	}
	if authority == nil {
		return fmt.Errorf("the manager in %s runs a list or a file, and so has no quorum to lose: just start it",
			dir.Path())
	}
	unlock, err := dir.Lock()
	if err != nil {
		return fmt.Errorf("stop the manager before it is recovered: %w", err)
	}
	defer unlock()

	dump, err := readStore(dir, id)
	if err != nil {
		return err
	}
	copied, err := dir.Recover(func(folder string) error { return store.Recover(folder, id, con.log) })
	if err != nil {
		return member.DataDirError(err)
	}
	if err := keepRotation(dir); err != nil {
		return err
	}
	next := nextSteps(dir)
	if len(dump.Managers) > 1 {
		next += "\n" + accessAdvice
	}
	return con.println("This manager is now the cluster's only one. Its old store is kept in " + copied + ".\n" + next)
}

// nextSteps says how to go on with a gossip cluster that was recovered or restored.
func nextSteps(dir *datadir.Dir) string {
	return fmt.Sprintf(`Next:
  1. Start it: shoal manage --data-dir %[1]s
  2. Print the new URL for managers: shoal token --manager --data-dir %[1]s
  3. Keep each other manager stopped until you start it with that: shoal manage URL`, shellQuote(dir.Path()))
}
