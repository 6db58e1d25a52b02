package cli

import (
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"dunnage.dev/dunnage/internal/cli/report"
	"dunnage.dev/dunnage/internal/sandbox"
)

func (a *app) versionCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "version",
		Short:   "Show which build this is",
		Example: "  dunnage version -o json",
		Args:    arguments,
		RunE: func(*cobra.Command, []string) error {
			return a.print(report.Version{
				Version: version(), Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH, Sandbox: sandbox.Available,
			})
		},
	}
	a.bindOutput(cmd)
	return cmd
}

// version returns the module's version, which the Go toolchain derives from the checkout's tag or commit.
func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
