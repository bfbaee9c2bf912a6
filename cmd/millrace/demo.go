package main

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/node"
	"github.com/millrace/millrace/internal/tool/demo"
)

func newDemoCommand() *cobra.Command {
	var port, httpAddr string
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Run a throwaway server with sample traffic and the console",
		Long: `Run a server that keeps nothing on disk, with producers, workers, a poison entry
and the console, until Ctrl-C.`,
		Example: `  millrace demo
  millrace demo --port 6379 --http-addr 127.0.0.1:9000`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, err := config.Embedded(
				config.Setting{Name: "ephemeral", Value: "yes"},
				config.Setting{Name: "port", Value: port},
				config.Setting{Name: "http-addr", Value: httpAddr},
			)
			if err != nil {
				return err
			}
			if httpAddr == "" {
				return errors.New("the demo needs an --http-addr for its console")
			}
			return runDemo(cmd.Context(), cfg, cmd.OutOrStdout())
		},
	}
	cmd.Flags().StringVar(&port, "port", "0", "port for Redis clients; 0 takes a free one")
	cmd.Flags().StringVar(&httpAddr, "http-addr", "127.0.0.1:8080", "address of the console and metrics")
	return cmd
}

func runDemo(ctx context.Context, cfg *config.Config, out io.Writer) error {
	ctx, stop := untilInterrupted(ctx)
	defer stop()
	srv, err := node.Start(node.Options{Config: cfg})
	if err != nil {
		return err
	}
	fmt.Fprintf(out, `Millrace is running a small shop. Nothing is kept; Ctrl-C stops it.

  Console  http://%[1]s/
  Metrics  http://%[1]s/metrics
  Clients  redis://%[2]s

Things to find in the console:
  - shipping is too slow for the orders, and falls behind;
  - nobody reads the thumbnails;
  - billing fails on one order three times, and in five seconds it is a dead letter.
`, srv.HTTPAddr(), srv.Addr())
	if err := demo.Run(ctx, srv.Addr().String()); err != nil {
		return errors.Join(fmt.Errorf("the shop has stopped: %w", err), srv.Close())
	}
	return srv.Close()
}
