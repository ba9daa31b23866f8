package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/moby/sys/atomicwriter"
	"github.com/spf13/cobra"

	"github.com/shoal-cluster/shoal/internal/manager/member"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/store/backup"
	"github.com/shoal-cluster/shoal/internal/store/datadir"
)

// standardStream is the FILE that means stdin or stdout.
const standardStream = "-"

type backupCommand struct {
	*console
	dataDir dataDirFlag
	host    string
}

func newBackupCommand(con *console) *cobra.Command {
	c := &backupCommand{console: con}
	cmd := &cobra.Command{
		Use:   "backup FILE",
		Short: "Save the cluster's state and keys",
		Long: `Save the cluster's state, and the keys in a manager's data folder, to FILE or, for
"-", to stdout. Containers, images and volumes are not included.

Run it on the machine of any manager. If that manager is running, it needs a
quorum. If it is stopped, its store is read as it is.

FILE is not encrypted, and whoever has it controls the cluster.`,
		Example: `  shoal backup shoal.backup
  shoal backup - | gpg --encrypt --recipient ops > shoal.backup.gpg`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error { return c.run(cmd.Context(), args[0]) },
	}
	cmd.Flags().StringVarP(&c.host, "host", "H", "",
		"the running manager's `URL` (default: the data folder's socket, or else the one that docker talks to)")
	return withFlags(cmd, c.dataDir.register)
}

func (c *backupCommand) run(ctx context.Context, file string) error {
	if file == standardStream && isTerminal(c.stdout) {
		return errors.New("a backup holds the cluster's keys, and is not shown on a terminal: " +
			"name a file, or redirect the output")
	}
	taken, err := c.take(ctx)
	if err != nil {
		return err
	}
	data, err := taken.Encode()
	if err != nil {
		return err
	}
	if file == standardStream {
		_, err = c.stdout.Write(data)
		return err
	}
	if err := atomicwriter.WriteFile(file, data, 0o600); err != nil {
		return fmt.Errorf("write %s: %w", file, err)
	}
	return c.println(fmt.Sprintf("Saved the cluster's state and keys to %s. "+
		"Keep it secret: whoever has it controls the cluster.", file))
}

// take reads the keys, and the store either from a stopped manager's files or from a running manager.
func (c *backupCommand) take(ctx context.Context) (*backup.Backup, error) {
	dir, err := c.dataDir.open(datadir.Open)
	if err != nil {
		return nil, err
	}
	b := &backup.Backup{Taken: time.Now().UTC()}
	if b.Keys, err = dir.Keys(); err != nil {
		return nil, member.DataDirError(err)
	}
	id, _, err := b.Keys.Parse()
	if err != nil {
		return nil, err
	}

	unlock, err := dir.Lock()
	if errors.Is(err, datadir.ErrInUse) {
		b.Store, err = c.fetch(ctx, dir, id)
		return b, err
	} else if err != nil {
		return nil, member.DataDirError(err)
	}
	defer unlock()
	if b.Store, err = readStore(dir, id); err == nil && len(b.Store.Managers) > 1 {
		c.log.Warn("This manager is stopped, so the backup lacks whatever the other managers have done without it")
		b.Taken = cmp.Or(b.Store.AsOf, b.Taken).UTC()
	}
	return b, err
}

// fetch gets a dump of the store from the manager that runs in dir, or from another of its cluster.
func (c *backupCommand) fetch(ctx context.Context, dir *datadir.Dir, id string) (dump store.Dump, err error) {
	manager, err := managerOf(ctx, dir, c.host)
	if err == nil {
		err = manager.GetJSON(ctx, "/shoal/v1/store", &dump)
	}
	if err != nil {
		return dump, fmt.Errorf("%w\nTo save this manager's own copy of the store instead, stop it and try again",
			printableError(err))
	}
	if err = dump.Check(id); errors.Is(err, store.ErrStranger) {
		return dump, fmt.Errorf("the manager that answered is not of the cluster in %s: name the right one with -H",
			dir.Path())
	}
	return dump, err
}

// readStore dumps the store of the stopped manager with the given ID. The caller holds dir's lock.
func readStore(dir *datadir.Dir, id string) (store.Dump, error) {
	dump, err := store.ReadOffline(dir.Store())
	if err == nil {
		err = dump.Check(id)
	}
	if errors.Is(err, store.ErrStranger) {
		err = fmt.Errorf("%w, so it had yet to catch up, or has another's key: use another manager, or a backup", err)
	}
	return dump, member.DataDirError(err)
}
