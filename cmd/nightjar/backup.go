package main

import (
	"fmt"
	"io"
	"path/filepath"

	"github.com/spf13/cobra"
)

func newBackupCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "backup FILE",
		Short:   "Copy the store to a file, even while a night runs",
		Example: "  nightjar backup nightjar-backup.db",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			file, err := filepath.Abs(args[0])
			if err != nil {
				return err
			}
			s, err := a.connect(cmd.Context(), needStore)
			if err != nil {
				return err
			}
			defer s.close()
			if err := s.Backup(file); err != nil {
				return err
			}
			result := struct {
				File string `json:"file"`
			}{file}
			return show(a, result, func(w io.Writer) {
				fmt.Fprintf(w, "Saved %s. To restore it, stop Nightjar and copy it over %s.\n", file, s.dir.path("nightjar.db"))
			})
		},
	}
}
