package main

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"cdc/pipeline/checkpoint"
)

// version is set by a release's build.
var version string

// buildVersion is the release's version, or else what Go made of the checkout.
func buildVersion() string {
	build, ok := debug.ReadBuildInfo()
	if !ok {
		return version
	}
	return cmp.Or(version, build.Main.Version)
}

func (a *app) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Print the version, and the checkpoint format that it writes",
		Example: "  cdc version",
		Args:    operands,
		RunE: func(*cobra.Command, []string) error {
			_, err := fmt.Fprintf(a.out, "cdc %s (%s, %s/%s, checkpoint format %d)\n",
				buildVersion(), runtime.Version(), runtime.GOOS, runtime.GOARCH, checkpoint.Format)
			return err
		},
	}
}
