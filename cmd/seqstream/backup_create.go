package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"example.com/seqstream/broker"
	"example.com/seqstream/internal/backupfile"
	"example.com/seqstream/internal/disk"
)

func backupCreateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "create FILE",
		Short: "Write a running cluster, as it is at one instant, to a file",
		Long: `Write a running cluster, as it is at one instant, to a file: its documents, schema,
topics and groups. FILE appears only once it is whole and synced.

With --dir, the file is made from the data directories of stopped nodes instead. That
is the way back for a cluster that has lost a majority for good. Name every directory
that is left.`,
		Example: "  seqstream backup create monday.backup\n  seqstream backup create salvaged.backup --dir /var/lib/seqstream,/mnt/node4",
		Args:    takes(1),
	}
	dirs := cmd.Flags().StringSlice("dir", nil, "salvage from the data `DIR[,DIR]` of stopped nodes")
	yes := cmd.Flags().Bool("yes", false, "replace FILE without asking")
	return onCluster(cmd, func(ctx context.Context, r remote, args []string) error {
		path, write := args[0], r.Backup
		if cmd.Flags().Changed("dir") {
			write = func(ctx context.Context, w io.Writer) error { return broker.Salvage(ctx, w, *dirs) }
		}
		if err := mayReplace(path, *yes); err != nil {
			return err
		}
		contents, err := writeBackup(ctx, path, write)
		if err != nil {
			return fmt.Errorf("%s was not written: %w", path, err)
		}
		return r.printBackup(path, contents)
	})
}

func mayReplace(path string, yes bool) error {
	switch info, err := os.Lstat(path); {
	case path == "-":
		return errors.New("a backup goes to a file; to stream one, fetch /v1/backup from any node")
	case errors.Is(err, os.ErrNotExist):
		return nil
	case err != nil:
		return err
	case !info.Mode().IsRegular():
		return fmt.Errorf("%s is there already, and is no regular file; name the file to write", path)
	}
	return confirm(yes, "this replaces the file "+printable(path))
}

// writeBackup gives the file its name only once it has been synced and read back.
func writeBackup(ctx context.Context, path string, write func(context.Context, io.Writer) error) (contents backupfile.Contents, _ error) {
	draft, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*.partial")
	if err != nil {
		return contents, err
	}
	defer os.RemoveAll(draft.Name())
	bar := startProgress("backing up", 0, inBytes)
	if err = write(ctx, io.MultiWriter(draft, bar)); err == nil {
		err = draft.Sync()
	}
	bar.stop()
	if err = errors.Join(err, draft.Close()); err == nil {
		contents, err = verifyBackup(ctx, draft.Name())
	}
	if err == nil {
		err = os.Rename(draft.Name(), path)
	}
	if err != nil {
		return contents, err
	}
	return contents, disk.Sync(filepath.Dir(path))
}
