package cli

import (
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/shoal-cluster/shoal/internal/manager/member"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/store/backup"
	"github.com/shoal-cluster/shoal/internal/store/datadir"
)

// accessAdvice is printed after a restore or a recovery.
const accessAdvice = "The store may lack the latest revocations, so access is held back:\n" +
	`  - Contexts are suspended. See "shoal context ls", ` +
	`and run "shoal context reinstate NAME" for those that you still trust.` + "\n" +
	`  - The join token is new. Known nodes need no change. ` +
	`Give others what "shoal token" prints, or run "shoal token --reinstate".`

func newRestoreCommand(con *console) *cobra.Command {
	var dataDir dataDirFlag
	return withFlags(&cobra.Command{
		Use:   "restore FILE",
		Short: "Make a manager from a backup",
		Long: `Fill an empty data folder from what "shoal backup" wrote to FILE or, for "-", from
stdin. "shoal manage" then runs there as the cluster's only manager, at any address.

It takes the identity of the manager that was backed up, which must never run again
on its old folder. The other managers must stay stopped until each is started with
what "shoal token --manager" prints here. Agents that the backup knows need no change.

Contexts and the join token may have been revoked since the backup, so they do not
work until "shoal context reinstate" and "shoal token --reinstate" say that they may.

If a manager's folder has survived, "shoal recover" loses less.`,
		Example: `  shoal restore shoal.backup && shoal manage
  gpg --decrypt shoal.backup.gpg | shoal restore -`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error { return restore(con, dataDir, args[0], cmd.InOrStdin()) },
	}, dataDir.register)
}

func restore(con *console, dataDir dataDirFlag, file string, stdin io.Reader) error {
	saved, err := readBackup(file, stdin)
	if err != nil {
		return err
	}
	id, authority, err := saved.Keys.Parse()
	if err != nil {
		return err
	}
	dir, err := dataDir.open(func(path string) (*datadir.Dir, error) {
		return datadir.Restore(path, saved.Keys, func(folder string) error {
			return store.Restore(folder, id, saved.Store, saved.Taken, con.log)
		})
	})
	if err != nil {
		return err
	}
	if err := keepRotation(dir); err != nil {
		return err
	}
	next := nextSteps(dir)
	if authority == nil {
		next = "Start the manager with its list or file: shoal manage --data-dir " + shellQuote(dir.Path()) + " DISCOVERY"
	}
	return con.println(fmt.Sprintf("Restored the cluster as of %s. "+
		"The manager that was backed up must not run again on its old folder.\n%s\n%s",
		saved.Taken.Local().Format(time.DateTime+" MST"), next, accessAdvice))
}

// keepRotation copies the token's rotation from a store that has just been rebuilt to the data
// folder, so that `shoal token` prints the new join token.
func keepRotation(dir *datadir.Dir) error {
	dump, err := store.ReadOffline(dir.Store())
	if err == nil {
		err = dir.KeepRotation(dump.Rotation())
	}
	return member.DataDirError(err)
}

func readBackup(name string, stdin io.Reader) (*backup.Backup, error) {
	if name == standardStream {
		return backup.Read(stdin)
	}
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	saved, err := backup.Read(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return saved, nil
}
