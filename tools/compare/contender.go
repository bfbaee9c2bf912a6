//go:build linux

package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/millrace/millrace/internal/tool/bench"
)

// The servers that are no peers. The last two are tools/nothing, whose rates are ceilings.
const (
	millrace = "millrace"
	nothing  = "nothing"
	syncOnly = "sync-only"
)

// The peers' kinds of persistence.
const (
	always   = "always"
	everysec = "everysec"
	off      = "off"
)

// A contender is a server program with its settings.
type contender struct {
	name     string
	mode     string // a peer's persistence
	binary   string
	flags    []string
	embedded bool
	// syncDelay is added to each of its syncs.
	syncDelay time.Duration
}

func (c contender) isPeer() bool    { return c.mode != "" }
func (c contender) isCeiling() bool { return c.name == nothing || c.name == syncOnly }

func (c contender) title() string { return strings.ToUpper(c.name[:1]) + c.name[1:] }

func (c contender) String() string {
	if c.isPeer() {
		return c.title() + " (" + c.mode + ")"
	}
	return c.title()
}

func peerFlags(mode string) ([]string, error) {
	switch mode {
	case always, everysec:
		return []string{"--appendonly", "yes", "--appendfsync", mode}, nil
	case off:
		return []string{"--appendonly", "no", "--save", ""}, nil
	}
	return nil, fmt.Errorf("unknown persistence %q: choose from always, everysec, off", mode)
}

// roomForCrowds raises a default that is too low for the workloads with a connection for each item.
func roomForCrowds() []string {
	const otherRoles = 400
	return []string{"--maxclients", strconv.Itoa(bench.MaxConnections + otherRoles)}
}

// chooseContenders returns the named servers, and each peer among them in every mode.
func (c *comparison) chooseContenders(ctx context.Context, servers []string, modes ...string) (chosen []contender, err error) {
	for _, name := range servers {
		who := contender{name: name, syncDelay: c.syncDelay}
		who.binary, err = c.binary(ctx, name)
		if err != nil {
			return nil, err
		}
		switch name {
		case millrace:
			who.flags = slices.Concat(roomForCrowds(), strings.Fields(c.millraceFlags))
		case syncOnly:
			who.flags = []string{"--sync"}
		case nothing:
		default:
			for _, who.mode = range modes {
				who.flags, err = peerFlags(who.mode)
				if err != nil {
					return nil, err
				}
				who.flags = append(who.flags, roomForCrowds()...)
				chosen = append(chosen, who)
			}
			continue
		}
		chosen = append(chosen, who)
	}
	return chosen, nil
}

// binary returns the path of a server's program, which it builds or installs, once, unless a flag names one.
func (c *comparison) binary(ctx context.Context, name string) (string, error) {
	if name == syncOnly {
		name = nothing
	}
	named, known := c.binaries[name]
	if !known {
		return "", fmt.Errorf("unknown server %q: choose from millrace, redis, valkey, nothing, sync-only", name)
	}
	if *named != "" {
		return *named, nil
	}
	path, err := c.obtain(ctx, name)
	if err == nil {
		*named = path
	}
	return path, err
}

// obtain builds a server that is ours, and installs a peer.
func (c *comparison) obtain(ctx context.Context, name string) (path string, _ error) {
	source, ours := map[string]string{millrace: "./cmd/millrace", nothing: "./tools/nothing"}[name]
	if !ours {
		dir, err := installTool(ctx, name)
		return filepath.Join(dir, "bin", name+"-server"), err
	}
	fmt.Fprintln(c.log, "building", source)
	path = filepath.Join(c.dir, name)
	cmd := exec.CommandContext(ctx, "go", "build", "-o", path, source)
	cmd.Env, cmd.Stderr = append(os.Environ(), "CGO_ENABLED=0"), c.log
	if err := cmd.Run(); err != nil {
		return "", fmt.Errorf("%v: %w", cmd, err)
	}
	return path, nil
}

// installTool returns the folder of a tool, which it installs if that is missing.
func installTool(ctx context.Context, name string) (dir string, _ error) {
	if output, err := exec.CommandContext(ctx, "scripts/install-tools", name).CombinedOutput(); err != nil {
		return "", fmt.Errorf("installing %s: %w\n%s", name, err, output)
	}
	return filepath.Abs(filepath.Join(cmp.Or(os.Getenv("MILLRACE_TOOLS"), ".tools"), name))
}

// release returns what the program says of its version.
func (c contender) release(ctx context.Context) (string, error) {
	if c.isCeiling() {
		return "tools/nothing", nil
	}
	version, err := exec.CommandContext(ctx, c.binary, "--version").Output()
	if err != nil {
		return "", fmt.Errorf("%s --version: %w", c.binary, err)
	}
	release, _, _ := strings.Cut(strings.TrimSpace(string(version)), " sha=")
	return release, nil
}
