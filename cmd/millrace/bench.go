package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"text/tabwriter"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/millrace/millrace/internal/bench"
)

type benchOptions struct {
	target            bench.Target
	host              string
	port              uint16
	useTLS            bool
	caFile, cert, key string
	prefix            string
	overrides         bench.Params
	list, json        bool
}

func newBenchCommand() *cobra.Command {
	var o benchOptions
	cmd := &cobra.Command{
		Use:   "bench [workload or suite]...",
		Short: "Measure a server that speaks the Redis protocol",
		Long: `Run workloads against a server, check every reply, and report rate and latency.
The default is the suite "streams". Each workload uses keys under a prefix of
its own and deletes them afterwards.`,
		Example: "  millrace bench --list\n  millrace bench xadd --clients 200 --duration 10s\n  millrace bench types lua --json",
		RunE: func(cmd *cobra.Command, names []string) error {
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			context.AfterFunc(ctx, stop) // a second signal need not wait for the keys to be deleted
			return o.run(ctx, names, cmd.OutOrStdout())
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&o.host, "host", "127.0.0.1", "the server's host")
	flags.Uint16VarP(&o.port, "port", "p", 6379, "the server's port")
	flags.StringVar(&o.target.User, "user", "", "ACL user")
	flags.StringVarP(&o.target.Password, "password", "a", "", "password (default: $REDISCLI_AUTH)")
	flags.BoolVar(&o.target.RESP3, "resp3", false, "speak RESP3")
	flags.BoolVar(&o.useTLS, "tls", false, "connect with TLS")
	flags.StringVar(&o.caFile, "cacert", "", "PEM `file` of the authorities to trust; implies --tls")
	flags.StringVar(&o.cert, "cert", "", "PEM `file` of a client certificate; implies --tls")
	flags.StringVar(&o.key, "key", "", "PEM `file` of that certificate's key")
	flags.DurationVar(&o.target.Timeout, "timeout", bench.DefaultTimeout, "fail after this long without progress")
	flags.StringVar(&o.prefix, "prefix", "bench:", "start of every key; a random part is added")
	o.overrides.AddFlags(flags)
	flags.BoolVar(&o.json, "json", false, "print one JSON object for each workload")
	flags.BoolVar(&o.list, "list", false, "list the workloads")
	cmd.MarkFlagsRequiredTogether("cert", "key")
	return cmd
}

func (o *benchOptions) run(ctx context.Context, names []string, out io.Writer) error {
	if o.list {
		return listWorkloads(out)
	}
	if len(names) == 0 {
		names = []string{"streams"}
	}
	workloads, err := bench.Select(names...)
	if err != nil {
		return err
	}
	if err := o.overrides.Validate(); err != nil {
		return err
	}
	if err := o.completeTarget(); err != nil {
		return err
	}
	for _, w := range workloads {
		result, err := o.runOne(ctx, w.With(o.overrides))
		if err != nil {
			return fmt.Errorf("%s: %w", w.Name, err)
		}
		if err := o.print(out, result); err != nil {
			return err
		}
	}
	return nil
}

func (o *benchOptions) completeTarget() error {
	o.target.Address = net.JoinHostPort(o.host, strconv.Itoa(int(o.port)))
	if o.target.Password == "" {
		o.target.Password = os.Getenv("REDISCLI_AUTH")
	}
	if !o.useTLS && o.caFile == "" && o.cert == "" {
		return nil
	}
	o.target.TLS = &tls.Config{MinVersion: tls.VersionTLS12}
	if o.caFile != "" {
		pem, err := os.ReadFile(o.caFile)
		if err != nil {
			return err
		}
		if o.target.TLS.RootCAs = x509.NewCertPool(); !o.target.TLS.RootCAs.AppendCertsFromPEM(pem) {
			return fmt.Errorf("%s holds no certificate", o.caFile)
		}
	}
	if o.cert != "" {
		pair, err := tls.LoadX509KeyPair(o.cert, o.key)
		if err != nil {
			return err
		}
		o.target.TLS.Certificates = []tls.Certificate{pair}
	}
	return nil
}

func (o *benchOptions) runOne(ctx context.Context, w bench.Workload) (bench.Result, error) {
	session, err := bench.NewSession(o.target, o.prefix)
	if err != nil {
		return bench.Result{}, err
	}
	if term.IsTerminal(int(os.Stderr.Fd())) {
		// One step more than is ever reached, because a finished bar can't serve the next stage.
		bar := progressbar.NewOptions(101, progressbar.OptionSetWriter(os.Stderr), progressbar.OptionSetPredictTime(false))
		defer func() { _ = bar.Clear() }()
		session.Progress = func(stage string, done float64) {
			bar.Describe(w.Name + ": " + stage)
			_ = bar.Set(int(100 * done))
		}
	}
	return session.Run(ctx, w)
}

func (o *benchOptions) print(out io.Writer, r bench.Result) error {
	if o.json {
		return json.NewEncoder(out).Encode(r)
	}
	_, err := fmt.Fprintf(out, "%s (%v)\n  %s %s/s; p50 %s, p99 %s, p99.9 %s, max %s\n",
		r.Workload, r.Params, bench.FormatCount(r.Rate), r.Unit,
		bench.FormatDuration(r.Latency.P50), bench.FormatDuration(r.Latency.P99),
		bench.FormatDuration(r.Latency.P999), bench.FormatDuration(r.Latency.Max))
	return err
}

func listWorkloads(out io.Writer) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "SUITE\tWORKLOAD\tWHAT IT DOES\tDEFAULTS")
	for _, w := range bench.Workloads() {
		fmt.Fprintf(table, "%s\t%s\t%s\t%v\n", w.Suite, w.Name, w.Summary, w.Params)
	}
	return table.Flush()
}
