//go:build unix

package main

import (
	"bytes"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"

	"github.com/millrace/millrace/internal/config"
)

// A Go program can't fork, so daemonize runs the program again, with this
// variable set, with the configuration files on its standard input, and with a
// pipe on which it tells how its start went.
const (
	daemonVariable   = "MILLRACE_DAEMON"
	daemonDescriptor = 3
	daemonReady      = "ready"
)

// inheritedTexts returns the files that a daemon's parent has read. Those that came
// through a pipe can't be read twice.
func inheritedTexts() (config.Texts, error) {
	texts := config.Texts{}
	if os.Getenv(daemonVariable) == "" {
		return texts, nil
	}
	err := gob.NewDecoder(os.Stdin).Decode(&texts)
	return texts, err
}

// daemonize runs serve in the background, in a session of its own. It returns
// once that has called ready, or with the error that stopped it before.
func daemonize(texts config.Texts, serve func(ready func()) error) error {
	if os.Getenv(daemonVariable) == "" {
		return startDaemon(texts)
	}
	// Writes fail once the pipe is closed, or if the parent has gone. Nobody is waiting then.
	parent := os.NewFile(daemonDescriptor, "parent")
	err := serve(func() {
		_, _ = parent.WriteString(daemonReady)
		_ = parent.Close()
	})
	if err != nil {
		_, _ = parent.WriteString(err.Error())
	}
	return err
}

func startDaemon(texts config.Texts) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	var input bytes.Buffer
	if err := gob.NewEncoder(&input).Encode(texts); err != nil {
		return err
	}
	reports, childEnd, err := os.Pipe()
	if err != nil {
		return err
	}
	defer reports.Close()
	child := &exec.Cmd{
		Path: self, Args: os.Args, Env: append(os.Environ(), daemonVariable+"=1"), Stdin: &input,
		ExtraFiles: []*os.File{childEnd}, SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	if err := errors.Join(child.Start(), childEnd.Close()); err != nil {
		return fmt.Errorf("daemonize: %w", err)
	}
	report, err := io.ReadAll(reports)
	if err != nil || string(report) == daemonReady {
		return err
	}
	if exit := child.Wait(); len(report) == 0 {
		return errors.Join(errors.New("the server ended while starting: run it with --daemonize no to see why"), exit)
	}
	return errors.New(string(report))
}
