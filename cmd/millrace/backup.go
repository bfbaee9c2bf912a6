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
	"github.com/millrace/millrace/internal/tool/remote"
	"github.com/millrace/millrace/internal/transfer/backup"
)

func newBackupCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "backup DIR",
		Short: "Copy a running server's data",
		Long: `Copy a running server's data, as of one moment, into a new data folder under DIR.
The copy has every write that was confirmed before the backup began. To restore it, run
"millrace --dir DIR". If the backup fails, the partial copy is removed.`,
		Example: "  millrace backup /backups/monday\n  millrace backup --host queue.internal --tls --user admin /backups/monday",
		Args:    cobra.ExactArgs(1),
	}
	return withServer(cmd, func(cmd *cobra.Command, target remote.Server, args []string) error {
		ctx, stop := untilInterrupted(cmd.Context())
		defer stop()
		folder := filepath.Join(args[0], durable.FolderName)
		if err := fetchBackup(ctx, target, folder); err != nil {
			return fmt.Errorf("back up %s: %w", target.Address, cmp.Or(context.Cause(ctx), err))
		}
		_, err := fmt.Fprintf(cmd.OutOrStdout(), "backed up %s into %s\n", target.Address, folder)
		return err
	})
}

func fetchBackup(ctx context.Context, target remote.Server, folder string) (err error) {
	server, err := target.Dial(ctx)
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
	return backup.Receive(bufio.NewReader(timeoutConn{server.Socket, target.Timeout}), into, func(done, total int64) {
		bar.show(fmt.Sprintf("%d MiB", done>>20), done, total)
	})
}

// A timeoutConn fails a read that brings nothing within the timeout.
type timeoutConn struct {
	net.Conn
	timeout time.Duration
}

func (c timeoutConn) Read(p []byte) (int, error) {
	if err := c.SetReadDeadline(time.Now().Add(c.timeout)); err != nil {
		return 0, err
	}
	return c.Conn.Read(p)
}
