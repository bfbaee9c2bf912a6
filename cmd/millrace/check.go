package main

import (
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/spf13/cobra"

	"github.com/millrace/millrace/internal/replica/durable"
)

func newCheckCommand() *cobra.Command {
	var salvageTo string
	cmd := &cobra.Command{
		Use:   "check DIR",
		Short: "Verify a stopped server's data, or salvage it",
		Long: `Verify every checksum and invariant of a stopped server's data, and name what is damaged.
DIR is the server's --dir, or the ` + durable.FolderName + ` folder itself. Its data is not changed.
The exit status is 1 if anything is damaged or, with --salvage-to, if no copy could be made.`,
		Example: "  millrace check /var/lib/queue\n  millrace check /var/lib/queue --salvage-to /var/lib/rescued",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Changed("salvage-to") {
				return salvage(dataFolderAt(args[0]), salvageTo, cmd.OutOrStdout())
			}
			return check(dataFolderAt(args[0]), cmd.OutOrStdout())
		},
	}
	cmd.Flags().StringVar(&salvageTo, "salvage-to", "",
		"copy what can be trusted into a new data folder under this `dir`, and say what was lost")
	return cmd
}

// dataFolderAt returns the data folder inside dir, or dir if it has none.
func dataFolderAt(dir string) string {
	inner := filepath.Join(dir, durable.FolderName)
	if _, err := os.Stat(inner); err == nil {
		return inner
	}
	return dir
}

func check(folder string, out io.Writer) error {
	bar := newProgressBar()
	report, err := durable.Check(vfs.Default, folder, bar.show)
	bar.clear()
	if err != nil {
		return err
	}
	for _, damage := range report.Problems {
		fmt.Fprintln(out, "damage:", damage)
	}
	if len(report.Problems) > 0 {
		return fmt.Errorf("%s is damaged: restore a backup, or see --salvage-to", folder)
	}
	_, err = fmt.Fprintf(out, "%s is sound: %d keys, %d log entries after the checkpoint\n", folder, report.Keys, report.LogEntries)
	return err
}

func salvage(folder, dir string, out io.Writer) error {
	bar, to := newProgressBar(), filepath.Join(dir, durable.FolderName)
	report, err := durable.Salvage(vfs.Default, folder, to, bar.show)
	bar.clear()
	if err != nil {
		return err
	}
	for _, loss := range report.Problems {
		fmt.Fprintln(out, "lost:", loss)
	}
	if len(report.Problems) == 0 {
		fmt.Fprintln(out, "nothing was lost")
	}
	_, err = fmt.Fprintf(out, "salvaged %d keys into %s\n", report.Keys, to)
	return err
}
