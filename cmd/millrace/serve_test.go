package main

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/system/version"
)

func TestCommandLine(t *testing.T) {
	for line, want := range map[string]string{
		"--version":                         version.Millrace,
		"--help":                            "millrace serve --help",
		"--port 7000 --help":                "--cache-size SIZE  (default 32mb)",
		"serve -h":                          "--appendfsync",
		"--prot 7000":                       "--prot: unknown directive (see millrace serve --help)",
		"--ephemeral --dir bench --port -1": "--port: argument must be between",
		"import dump.rdb --databases 0":     "--databases: argument must be between",
		"bnech":                             "Did you mean",
	} {
		var output strings.Builder
		root := newRootCommand()
		root.SetOut(&output)
		root.SetArgs(withDefaultCommand(strings.Fields(line)))
		if err := root.Execute(); err != nil {
			output.WriteString(err.Error())
		}
		if !strings.Contains(output.String(), want) {
			t.Errorf("millrace %s: want %q in:\n%s", line, want, &output)
		}
	}
}

func TestServeLogsToAFileAndRemovesItsPidFile(t *testing.T) {
	logFile, pidFile := filepath.Join(t.TempDir(), "log"), filepath.Join(t.TempDir(), "pid")
	cfg := config.Default()
	err := cfg.ApplyFlags([]string{
		"--ephemeral", "--port=0", "--bind=127.0.0.1", "--log-format=json", "--save=", "--logfile", logFile, "--pidfile", pidFile,
	})
	if err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(pidFile, []byte("left by a crash"), 0o600); err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithCancel(t.Context())
	stop()
	if err := serve(ctx, cfg, nil, func() {}); err != nil {
		t.Fatal(err)
	}

	if _, err := os.Stat(pidFile); !os.IsNotExist(err) {
		t.Errorf("the pidfile is still there (%v)", err)
	}
	log, err := os.ReadFile(logFile)
	if err != nil || !strings.Contains(string(log), `"directives":"save"`) {
		t.Errorf("the log does not name the ignored directive (%v):\n%s", err, log)
	}
	for line := range strings.Lines(string(log)) {
		if !json.Valid([]byte(line)) {
			t.Errorf("not JSON: %s", line)
		}
	}
}
