package cli

import (
	"bytes"
	"context"
	"errors"

	"github.com/spf13/cobra"

	"dunnage.dev/dunnage"
	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/cli/report"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/printable"
)

func (a *app) backupExportCommand() *cobra.Command {
	var to string
	cmd := &cobra.Command{
		Use:   "export BACKUP",
		Short: "Copy a backup to a file, or print its objects",
		Long: `With --to, copy a backup to a new file, which 'dunnage backup restore' reads.
Without it, print its CRDs and objects as YAML, or with -o json as a List, with no
UID and no owner references. Secrets are never printed.
BACKUP is a name, namespace/name or a file.`,
		Example: `  dunnage backup export shop-20260301-091500-k3v7q -n shop --to shop.jsonl.gz
  dunnage backup export shop.jsonl.gz`,
		Args: arguments,
		RunE: func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Changed("to") && a.output.value == "yaml" {
				return usagef("-o yaml prints the objects, and --to copies the backup; choose one")
			}
			b, err := a.openBackup(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			if !cmd.Flags().Changed("to") {
				if err := a.printBackup(cmd.Context(), b); err != nil {
					return err
				}
				return a.reportOmission(b.Omission())
			}
			if to == "" || to == "-" {
				return usagef("--to needs the name of a file; without it, the objects are printed")
			}
			copied, err := b.Export(cmd.Context(), to)
			if err != nil {
				return err
			}
			return errors.Join(a.print(report.BackedUp{BackupInfo: copied}), a.reportOmission(b.Omission()))
		},
	}
	cmd.Flags().StringVar(&to, "to", "", "write the whole backup to this new `file`")
	a.bindOutput(cmd, "yaml")
	a.conn.bind(cmd)
	return cmd
}

// reportOmission fails an export that has left out objects whose key is lost. If
// another user could read those objects, the export succeeds with a warning.
func (a *app) reportOmission(omission error) error {
	if errors.Is(omission, dunnage.ErrWithheld) {
		a.progress.Say("Warning: " + omission.Error())
		return nil
	}
	return omission
}

// printBackup writes an object at a time, so that a backup of any size can be printed.
func (a *app) printBackup(ctx context.Context, b *dunnage.Backup) error {
	const opening, closing = `{"apiVersion": "v1", "kind": "List", "items": [` + "\n", "]}\n"
	separator, secrets := opening, 0
	err := b.Each(ctx, func(object bundle.Object) error {
		if meta.IsSecret(object.Ref()) {
			secrets++
			return nil
		}
		if !a.json() {
			return printable.YAML(a.Out, []bundle.Object{object})
		}
		item := bytes.NewBufferString(separator)
		if err := report.JSON(item, object.Object); err != nil {
			return err
		}
		a.reported, separator = true, ","
		return a.write(item.String())
	})
	if err != nil {
		return err
	}
	if secrets > 0 {
		a.progress.Say("Left out " + tally.Of(secrets, "Secret") + "; --to FILE copies the whole backup.")
	}
	switch {
	case !a.json():
		return nil
	case a.reported:
		return a.write(closing)
	}
	return a.write(opening + closing)
}
