package cli

import (
	"github.com/spf13/pflag"

	"dunnage.dev/dunnage/source"
)

func bindPatches(flags *pflag.FlagSet, options *source.Options) {
	flags.StringArrayVar(&options.PatchFiles, "patch", nil, "apply the kustomize patches in this `file` or URL; repeatable")
	// command returns the post-renderer with room for the program, since its arguments may come first.
	command := func() []string {
		if options.PostRenderer == nil {
			options.PostRenderer = []string{""}
		}
		return options.PostRenderer
	}
	flags.Func("post-renderer", "pass the objects through this `program`, as Helm 3 does", func(program string) error {
		command()[0] = program
		return nil
	})
	flags.Func("post-renderer-args", "give the post-renderer this `argument`; repeatable", func(argument string) error {
		options.PostRenderer = append(command(), argument)
		return nil
	})
}
