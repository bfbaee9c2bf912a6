//go:build linux

// Compare measures Millrace beside Redis and Valkey, and prints the results as Markdown.
//
// Every measurement gets a server of its own, started on loopback in a new temporary folder and
// removed afterwards; only one contender runs at a time. scripts/bench is the way to run it, and
// docs/performance.md describes the method.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/millrace/millrace/internal/bench"
)

// A comparison holds the command line's choices.
type comparison struct {
	servers       []string
	binaries      map[string]*string // by server
	peerModes     []string
	millraceFlags string
	rounds        int
	overrides     bench.Params
	resp3         bool
	scale         float64
	parentDir     string
	port          uint16

	dir        string // holds everything that the comparison writes
	contenders []contender
	out, log   io.Writer
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	err := newCommand().ExecuteContext(ctx)
	stop()
	if err != nil {
		os.Exit(1)
	}
}

func newCommand() *cobra.Command {
	c := &comparison{}
	cmd := &cobra.Command{
		Use:   "scripts/bench [workload or suite]...",
		Short: "Measure Millrace beside Redis and Valkey",
		Long: `Measure Millrace beside Redis and Valkey. The default is the suite "streams".
"millrace bench --list" shows the workloads and suites; "all" is all of those and "bullmq".
The suite "storage" is made of: ` + strings.Join(namesOf(storageTrials()), ", ") + `.
The suite "replication", which runs three servers at a time, of: ` + strings.Join(namesOf(replicationTrials()), ", ") + ".",
		Args:         cobra.ArbitraryArgs,
		SilenceUsage: true,
		RunE: func(cmd *cobra.Command, names []string) error {
			c.out, c.log = cmd.OutOrStdout(), cmd.ErrOrStderr()
			return c.run(cmd.Context(), names)
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringSliceVar(&c.servers, "servers", []string{millrace, "redis", "valkey"}, "servers to measure")
	flags.StringSliceVar(&c.peerModes, "peers", []string{"always"}, "the peers' persistence: any of always, everysec, off")
	flags.StringVar(&c.millraceFlags, "millrace-flags", "", "more flags for Millrace, separated by spaces")
	flags.IntVar(&c.rounds, "rounds", 3, "runs of each workload on each server")
	c.overrides.AddFlags(flags)
	flags.BoolVar(&c.resp3, "resp3", false, "speak RESP3")
	flags.Float64Var(&c.scale, "scale", 1, "factor for the sizes in the storage and replication suites")
	c.binaries = map[string]*string{
		millrace: flags.String(millrace, "", "Millrace's binary (default: build it)"),
		"redis":  flags.String("redis", "", "Redis's binary (default: install it)"),
		"valkey": flags.String("valkey", "", "Valkey's binary (default: install it)"),
	}
	flags.StringVar(&c.parentDir, "dir", "", "a folder on the disk to measure (default: the temporary folder)")
	flags.Uint16Var(&c.port, "port", 0, "the port to serve on (default: a free one)")
	return cmd
}

func (c *comparison) run(ctx context.Context, names []string) (err error) {
	if len(names) == 0 {
		names = []string{"streams"}
	}
	trials, names := selectStorage(names)
	workloads, err := selectWorkloads(names...)
	if err != nil {
		return err
	}
	if c.rounds < 1 || !(c.scale > 0 && c.scale <= 10) {
		return errors.New("--rounds must be at least 1, and --scale above 0 and at most 10")
	}
	if err := c.overrides.Validate(); err != nil {
		return err
	}
	if c.dir, err = os.MkdirTemp(c.parentDir, "millrace-compare-"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(c.dir)) }()
	if err := c.chooseContenders(ctx); err != nil {
		return err
	}
	if err := c.describe(ctx); err != nil {
		return err
	}
	return errors.Join(c.compareSpeed(ctx, workloads), c.compareStorage(ctx, trials))
}

func (c *comparison) chooseContenders(ctx context.Context) error {
	for _, name := range c.servers {
		binary, err := c.binary(ctx, name)
		if err != nil {
			return err
		}
		if name == millrace {
			c.contenders = append(c.contenders, contender{name: name, binary: binary, flags: strings.Fields(c.millraceFlags)})
			continue
		}
		for _, mode := range c.peerModes {
			flags, err := peerFlags(mode)
			if err != nil {
				return err
			}
			c.contenders = append(c.contenders, contender{name: name, mode: mode, binary: binary, flags: flags})
		}
	}
	return nil
}

// binary returns the path of a server's program, which it builds or installs unless a flag names one.
func (c *comparison) binary(ctx context.Context, name string) (string, error) {
	named, known := c.binaries[name]
	if !known {
		return "", fmt.Errorf("unknown server %q: choose from millrace, redis, valkey", name)
	}
	if *named != "" {
		return *named, nil
	}
	path := filepath.Join(cmp.Or(os.Getenv("MILLRACE_TOOLS"), ".tools"), name, "bin", name+"-server")
	cmd := exec.CommandContext(ctx, "scripts/install-tools", name)
	if name == millrace {
		fmt.Fprintln(c.log, "building Millrace")
		path = filepath.Join(c.dir, name)
		cmd = exec.CommandContext(ctx, "go", "build", "-o", path, "./cmd/millrace")
	}
	cmd.Env, cmd.Stderr = append(os.Environ(), "CGO_ENABLED=0"), c.log
	if err := cmd.Run(); err != nil {
		return "", fmt.Errorf("%v: %w", cmd, err)
	}
	return path, nil
}

// describe prints what the figures depend on: the machine, and each server's version and flags.
func (c *comparison) describe(ctx context.Context) error {
	machine, err := describeMachine(c.dir)
	if err != nil {
		return err
	}
	fmt.Fprintf(c.out, "%s\n\n", machine)
	for _, who := range c.contenders {
		version, err := exec.CommandContext(ctx, who.binary, "--version").Output()
		if err != nil {
			return fmt.Errorf("%s --version: %w", who.binary, err)
		}
		release, _, _ := strings.Cut(strings.TrimSpace(string(version)), " sha=")
		fmt.Fprintf(c.out, "- %v: %s, flags %q\n", who, release, who.flags)
	}
	return nil
}

func (c *comparison) printRow(cells ...string) {
	fmt.Fprintf(c.out, "| %s |\n", strings.Join(cells, " | "))
}

// printHeader starts a table whose columns are figures, except for the first few.
func (c *comparison) printHeader(textColumns int, titles ...string) {
	fmt.Fprintln(c.out)
	c.printRow(titles...)
	fmt.Fprintf(c.out, "|%s%s\n", strings.Repeat("---|", textColumns), strings.Repeat("--:|", len(titles)-textColumns))
}
