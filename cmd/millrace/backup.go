package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/spf13/cobra"

	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/internal/replica/durable"
	"github.com/millrace/millrace/internal/transfer/backup"
)

func newBackupCommand() *cobra.Command {
	var o targetOptions
	cmd := &cobra.Command{
		Use:   "backup DIR",
		Short: "Copy a running server's data",
		Long: `Copy a running server's data, as of one moment, into a new data folder under DIR.
The copy has every write that was confirmed before the backup began. To restore it, run
"millrace --dir DIR". If the backup fails, the partial copy is removed.`,
		Example: "  millrace backup /backups/monday\n  millrace backup --host queue.internal --tls --user admin /backups/monday",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx, stop := untilInterrupted(cmd.Context())
			defer stop()
			if err := o.completeTarget(); err != nil {
				return err
			}
			folder := filepath.Join(args[0], durable.FolderName)
			if err := fetchBackup(ctx, &o, folder); err != nil {
				return fmt.Errorf("back up %s: %w", o.target.Address, cmp.Or(context.Cause(ctx), err))
			}
			_, err := fmt.Fprintf(cmd.OutOrStdout(), "backed up %s into %s\n", o.target.Address, folder)
			return err
		},
	}
	cmd.Flags().SortFlags = false
	o.addTargetFlags(cmd)
	return cmd
}

func fetchBackup(ctx context.Context, o *targetOptions, folder string) (err error) {
	server, err := o.target.Dial(ctx)
	if err != nil {
		return err
	}
	defer server.Close()
	defer context.AfterFunc(ctx, server.Close)()

	into, err := durable.NewCopy(vfs.Default, folder)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, into.Close()) }()
	if _, err := server.Socket.Write(resp.AppendCommand(nil, backup.Command)); err != nil {
		return err
	}
	bar := newProgressBar()
	defer bar.clear()
	return backup.Receive(bufio.NewReader(impatientConn{server.Socket, o.target.Timeout}), into, func(done, total int64) {
		bar.show(fmt.Sprintf("%d MiB", done>>20), done, total)
	})
}

// An impatientConn fails a read that brings nothing within the timeout.
type impatientConn struct {
	net.Conn
	timeout time.Duration
}

func (c impatientConn) Read(p []byte) (int, error) {
	if err := c.SetReadDeadline(time.Now().Add(c.timeout)); err != nil {
		return 0, err
	}
	return c.Conn.Read(p)
}
